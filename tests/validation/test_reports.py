"""What the reports of `fit` and `validate` show a reviewer."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import yaml
from scipy.special import expit, logit

from outcomes import follow_up
from subforest import CauseSpecificCox, FineGray, read_cohort, validate
from subforest.cli import app
from subforest.core.level_order import natural
from subforest.reports.common.tables import readable, to_html
from subforest.reports.common.wording import Wording
from subforest.reports.validation.development import training_sentence
from subforest.tasks.config import FitEntry

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command on a file. Gives its page without the pictures, which are built but not rendered."""

    def save(figure, stem):
        stem.parent.mkdir(exist_ok=True)
        stem.with_name(f"{stem.name}.png").touch()

    def command(name, file, options):
        outcome = "--time time --status status --horizon 2 --horizon 5 --bootstrap 0 --quiet"
        app([name, file, *f"{outcome} {options} --out {name}".split()], standalone_mode=False)
        return html.unescape((tmp_path / name / "report.html").read_text(encoding="utf-8"))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("subforest.reports.validation.performance.save", save)
    return command


def cohort(simulate, n=600, seed=0):
    d = simulate(n, seed)
    size = np.array(["<=20", "20-50", ">50"])[np.arange(n) % 3]
    site = np.where(
        np.arange(n) < 2, "Hamlet", np.array(["north", "south", "east", "west"])[np.arange(n) % 4]
    )
    return d[["time", "status", "x", "sex"]].assign(size=size, site=site)


def test_the_report_of_fit(run, simulate):
    cohort(simulate).to_csv("c.csv", index=False)
    page = run("fit", "c.csv", "--method forest --trees 10 --centre site --subgroup sex")
    opening = page[: page.index("<details")]
    assert opening.count("<img") == opening.count("<table") == 1 and opening.count('class="band"') == 6
    assert "A simpler model is as good" in opening and "the pooled AUC" in opening.replace("The", "the")
    assert all(f"At time {h}, the mean" in opening for h in (2, 5))
    items = [int(item) for item in re.findall(r"<span>TRIPOD\+AI (\d+)", page)[:-1]]
    assert items == sorted(items) and len(items) == 6 and "The approving committee" in page
    assert "Cox with splines" in opening and "restricted cubic spline with up to six knots" in page
    assert "Hamlet" not in page and not re.search(r"\bnan\b|\d\.\d{7}", page)
    assert "site" not in pd.read_csv("fit/importance.csv").covariate.tolist()
    measures, comparison = pd.read_csv("fit/measures.csv"), pd.read_csv("fit/comparison.csv")
    assert set(measures.model) == {"forest"} and set(measures.cause) == {1, 2}
    assert comparison.model.unique().tolist() == [
        "Forest",
        "Cause-specific Cox",
        "Fine-Gray",
        "Cox with splines",
        "No covariates",
    ]
    centres = pd.read_csv("fit/centres.csv").centre.unique().tolist()
    assert centres == ["east", "north", "south", "west (and a few others)"]
    levels = pd.read_csv("fit/partial_dependence.csv").query("covariate == 'size'").value.unique()
    assert levels.tolist() == ["<=20", "20-50", ">50"]


def test_periods_are_the_years_of_a_column_of_dates(run, simulate):
    d = cohort(simulate).assign(seen=pd.date_range("2011-01-01", "2013-12-31", 600).date)
    d.to_csv("c.csv", index=False)
    page = run("fit", "c.csv", "--method fine-gray --centre seen --dependence 0")
    assert pd.read_csv("fit/centres.csv").centre.unique().tolist() == [2011, 2012, 2013]
    assert "A simpler model" not in page


def test_no_file_names_a_rare_level_that_a_regression_keeps(run, simulate):
    d = cohort(simulate)
    d.loc[d.groupby("status").tail(1).index, "site"] = "Hamlet"
    d.iloc[2:].to_csv("c.csv", index=False)
    run("fit", "c.csv", "--method cause-specific --formula x+site --subgroup site")
    assert "site" in pd.read_csv("fit/partial_dependence.csv").covariate.tolist()
    assert not [path for path in Path("fit").glob("*.*") if b"Hamlet" in path.read_bytes()]


def test_an_entry_of_the_pipeline_takes_the_same_options():
    manual = (Path(__file__).parents[2] / "docs/fitting.md").read_text(encoding="utf-8")
    entry = FitEntry.of(
        **yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])["fits"]["by_year"]
    )
    assert (entry.centre, entry.subgroup, entry.horizon) == ("sample.yr", ["sex"], [1826, 3652])


def test_the_report_of_validate(run, simulate):
    old, new = cohort(simulate, 500, 1), cohort(simulate).assign(x=lambda d: d.x + 0.5)
    FineGray(missing="indicator", penalty=1).fit(old.iloc[:, 2:], follow_up(old)).save("mine.npz")
    new.to_csv("c.csv", index=False)
    page = run("validate", "c.csv", "--model mine.npz --subgroup sex --threshold 0.2")
    opening = page[: page.index("<details")]
    assert opening.count("<img") == opening.count("<table") == 1 and opening.count('class="band"') == 6
    assert f"developed in 500 patients, with {sum(old.status == 1)} events" in page
    assert "4 predictors: x, sex, size, site" in page and "Hamlet" not in page
    assert re.search("Net benefit at 20%</td>.*\n.*Net benefit of treating all at 20%", page)
    table = pd.read_csv("validate/tables/development.csv").set_index("Characteristic")
    gap = (new.x.mean() - old.x.mean()) / np.sqrt((new.x.var() + old.x.var()) / 2)
    assert float(table.loc["x", "Standardised difference"]) == pytest.approx(gap, abs=0.02)


@pytest.mark.parametrize("kind", ["sav", "dta", "xpt"])
def test_variable_labels_are_read(tmp_path, simulate, kind):
    write = getattr(pyreadstat, "write_xport" if kind == "xpt" else f"write_{kind}")
    labels = {"x": "Lab <b>", "good": "Score", "poor": "Score"}
    write(simulate(30), str(tmp_path / f"c.{kind}"), column_labels=labels)
    found = read_cohort(tmp_path / f"c.{kind}", time="time").table.variable_labels
    assert found == {"x": "Lab <b>", "good": "Score (good)", "poor": "Score (poor)"}


def test_the_development_cohort_has_the_events_of_the_cause_that_is_validated(simulate):
    d = simulate(200)
    model, (_, first, second) = CauseSpecificCox().fit(d[["x"]], follow_up(d)), np.bincount(d.status)
    assert f"with {second} events of interest and {first} competing" in training_sentence(model, 2, Wording())
    assert first != second


def test_variable_labels_are_read_from_r():
    found = read_cohort(Path(__file__).parent / "data/labelled.rds", time="time").table.variable_labels
    assert found == {"crea": "Creatinine, µmol/l", "age": "Age", "sex": "Sex", "smk": "Smoker"}


def test_pages_show_labels_and_files_keep_names(run, simulate):
    pyreadstat.write_sav(cohort(simulate), "c.sav", column_labels={"x": "Serum marker"})
    page = run("fit", "c.sav", "--method fine-gray --dependence 0 --subgroup x>0 --subgroup size")
    assert "Subgroup Serum marker>0, at" in page and "Subgroup size >50, at" in page
    assert "relies most on Serum marker" in page and "<td>Serum marker</td><td>median" in page
    assert re.findall("<td>([<>]?=?[25]0[-50]*)</td>", page)[:3] == ["<=20", "20-50", ">50"]
    assert (
        pd.read_csv("fit/importance.csv").covariate[0] == pd.read_csv("fit/baseline.csv").Covariate[0] == "x"
    )
    cohort(simulate, 200, 1).to_csv("new.csv", index=False)
    assert "predictors: Serum marker, sex" in run("validate", "new.csv", "--model fit/model.npz")


def test_every_model_keeps_its_rows_in_a_table_that_they_share(run, simulate):
    cohort(simulate).to_csv("c.csv", index=False)
    run("validate", "c.csv", "--compare cause-specific --compare fine-gray --holdout 0.5")
    assert set(pd.read_csv("validate/tables/hazard_ratios.csv").model) == {"Cause-specific Cox", "Fine-Gray"}


def test_treating_everyone_is_a_model_that_gives_everyone_a_high_risk(simulate):
    d = simulate(2000)
    measures = validate(
        d.time, d.status, np.full(2000, 0.9), 5, measures=["treat_all", "net_benefit"]
    ).measures
    everyone, model = (measures[measures.measure.str.startswith(name)] for name in ("treat", "net"))
    np.testing.assert_allclose(everyone.estimate, model.estimate)
    np.testing.assert_allclose(everyone.se, model.se, rtol=0.02)


def test_the_band_of_the_smooth_curve_covers_a_bent_truth():
    def truth(risk):
        return expit(0.7 * logit(risk) + 0.15 * logit(risk) ** 2 - 0.5)

    rng, covered, widths = np.random.default_rng(0), [], []
    for _ in range(60):
        risk = expit(rng.normal(-1, 1, 2000))
        end, status = rng.uniform(0, 1, 2000), np.where(rng.random(2000) < truth(risk), 1, 2)
        end, close = end + (status == 2) * rng.random(2000), rng.uniform(0, 3, 2000)
        result = validate(np.minimum(end, close), status * (end <= close), risk, 1, measures="observed")
        curve = result.smooth_calibration.query("approach == 'accounting'")
        covered.append(truth(curve.predicted).between(curve.lower, curve.upper).mean())
        widths.append((curve.upper - curve.lower).median())
    assert 0.92 < np.mean(covered) < 0.99 and np.mean(widths) < 0.1


@pytest.mark.parametrize(
    "levels",
    [
        ["<=20", "20-50", ">50"],
        ["< 0.5", "0.5 to 1.25", "1.25 to 10", "10+", "unknown"],
        ["(-Inf,-1]", "(-1,2]", "(2,10]", "(10,Inf]"],
        ["age under 40", "Age 40-64", "age ≥65"],
        ["-10", "-2", "0", "9", "10"],
        ["stage 2", "stage 2b", "Stage 10"],
        ["1985-1989", "1990-1994"],
        ["T-2", "T-10"],
    ],
)
def test_levels_sort_as_people_expect(levels):
    assert sorted(levels[::-1], key=natural) == sorted(sorted(levels), key=natural) == levels


def test_tables_for_people_are_rounded():
    table = pd.DataFrame({"hazard_ratio": [1.23456, 1234.5], "df": [1.0, 3.0], "p_value": [1e-9, 0.04567]})
    cells = re.findall(r">([^<>\n]+)<", to_html(readable(table), None))
    assert cells == ["Hazard ratio", "df", "p", "1.23", "1", "&lt;0.001", "1,234", "3", "0.046"]
