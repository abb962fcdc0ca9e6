"""`subforest validate`, as a user runs it."""

import errno
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcomes import follow_up
from subforest import Cox, FineGray, SubdistributionForest, kfre, load, validate
from subforest.cli import app, plain_errors
from subforest.examples.kidney import kidney_registry
from subforest.reports.validation import report as report

PLAIN = "--time time --status status --horizon 5"
KIDNEY = (
    "--start index_date --end end_date --status outcome --event 'kidney failure' --competing death "
    "--censored censored --id patient_id"
)
KFRE = f"{KIDNEY} --kfre --acr acr_mg_mmol --acr-unit mg/mmol"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command on a table. Gives the measures, or with `fails` the one line of error."""
    monkeypatch.chdir(tmp_path)

    def command(table, options, fails=False):
        table.to_csv("cohort.csv", index=False)
        with pytest.raises(SystemExit) as stop, plain_errors():
            warnings.simplefilter("always")
            app(["validate", "cohort.csv", "--out", "out", *shlex.split(options)])
        command.printed = "".join(capsys.readouterr())
        assert stop.value.code == fails, command.printed
        return command.printed if fails else pd.read_csv("out/measures.csv")

    return command


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but not rendered, which is most of a run's time."""

    def save(figure, stem):
        stem.parent.mkdir(exist_ok=True)
        stem.with_name(f"{stem.name}.png").touch()

    monkeypatch.setattr("subforest.reports.validation.performance.save", save)


def page():
    return re.sub('src="data:[^"]*"', "", Path("out/report.html").read_text(encoding="utf-8"))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same(found, expected):
    numbers = ["estimate", "lower", "upper"]
    hidden = found.note.astype("string").str.contains("outcomes of under 5", na=False).to_numpy(bool)
    assert found.measure[hidden].str.startswith("net_benefit").all()
    np.testing.assert_allclose(found[numbers][~hidden], expected.measures[numbers][~hidden], atol=1e-9)


def test_kfre_on_the_registry(run):
    d = kidney_registry(1500)
    d.loc[:9, "acr_mg_mmol"] = np.nan
    options = "--horizon 2 --horizon 5 --region north-america --subgroup age>=70 --admin-time 2018-06-30"
    found, d = run(d, f"{KFRE} {options}"), d[10:]
    time, close = ((d[end] - d.index_date).dt.days / 365.25 for end in ("end_date", "admin_end_date"))
    status = d.outcome.map({"censored": 0, "kidney failure": 1, "death": 2})
    risk = kfre(
        d.age,
        d.sex == "male",
        d.egfr,
        8.84 * d.acr_mg_mmol,
        acr_unit="mg/g",
        years=[2, 5],
        region="north-america",
    )
    assert_same(found, validate(time, status, risk, [2, 5], close, subgroups={"old": d.age >= 70}))
    observed = found.query("measure == 'observed' and horizon == 5 and subgroup == 'all'").estimate
    for text in (*(f"{risk:.1%}" for risk in observed), "10 rows left out", "Ignoring death would"):
        assert text in page() and text in run.printed
    assert (
        "Synthetic data" in page()
        and "Baseline characteristics" in page()
        and set(found.synthetic) == {"yes"}
    )
    assert page().count("<img") == len(list(Path("out/figures").glob("*.pdf"))) >= 8
    assert not re.search(r"\bnan\b|https?:", page())


def test_units_of_time_for_the_kfre(run, undrawn):
    d = kidney_registry(300)
    years = run(d, f"{KFRE} --horizon 2")
    days = run(d, f"{KFRE} --time-unit days --horizon 730.5")
    assert years.model.nunique() == 2
    np.testing.assert_allclose(years.estimate, days.estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"{KIDNEY} --horizon 2 --kfre --acr acr_mg_mmol", "--acr-unit is needed"),
        (f"{KFRE} --horizon 3", "2 and 5 years only"),
        (f"{KFRE} --horizon 2 --time-unit months", "not at 2 months"),
        (f"{KFRE} --horizon 2 --sex diabetes", "no, yes: say which means male"),
        (f"{KFRE} --horizon 2 --egfr creatinine_umol_l", "'creatinine_umol_l' is not an eGFR .* rows"),
        (f"{KIDNEY} --horizon 2 --kfre --acr-unit mg/g", "--acr COLUMN"),
        (KFRE.replace("--start index_date --end end_date", "--time bmi") + " --horizon 2", "unit of time"),
        (KFRE.replace("--censored censored", "") + " --horizon 2", "'censored'"),
    ],
)
def test_kfre_refusals(run, options, message):
    assert re.search(message, run(kidney_registry(200), options, fails=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Say what to validate"),
        ("--risk percent", r"cohort.csv: column 'percent' is not a probability .* rows 2, 3, .* by 100"),
        ("--risk gaps", "column 'gaps' is missing, so not a probability in row 4"),
        ("--risk god", "did you mean 'good'"),
        ("--risk good --horizon 50", "past the last follow-up"),
        ("--risk good --horizon 2", "one column per horizon"),
        ("--risk good --risk good", "same name"),
        ("--risk good --subgroup sex=woman", "no value 'woman'; it has female, male"),
        ("--risk good --subgroup x", "give a condition"),
        ("--risk good --subgroup x>old", "needs a number"),
        ("--risk good --subgroup age>70", "no column 'age'"),
        ("--risk good --admin-time poor", "'poor' is missing or comes before the competing event in rows"),
        ("--risk good --id sex", "repeats identifiers"),
        ("--risk good --acr x", "goes with --kfre"),
        ("--compare cox", "one of --train and --holdout"),
        ("--compare cox --train cohort.csv", "use others, or --holdout"),
        ("--risk good --formula x", "--formula is for a regression"),
        ("--risk good --impute 5 --imputation sex", "not both"),
        ("--model cohort.csv", "not a subforest model"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, simulate, options, message):
    d = simulate(100)
    printed = run(
        d.assign(percent=100 * d.good, gaps=d.good.where(d.index != 2)), f"{PLAIN} {options}", fails=True
    )
    (error,) = [line for line in printed.splitlines() if not line.startswith("Warning: ")]
    assert re.search(message, error)
    assert [path.name for path in Path().iterdir()] == ["cohort.csv"]


def test_models_horizons_subgroups_and_recalibration(run, simulate, undrawn):
    d = simulate(300).assign(cox_2y=lambda d: d.good / 2, cox_5y=lambda d: d.good)
    rules = (
        "--subgroup sex --subgroup 'SEX = Male & x<0' --subgroup x>9 --subgroup time<3 --subgroup status!=1"
    )
    models = "--risk cox_2y,cox_5y --risk other=cox_2y,poor --recalibrate"
    found = run(d, f"--time time --status status --horizon 2 --horizon 5 {models} {rules}")
    masks = [
        d.sex == "female",
        d.sex == "male",
        (d.sex == "male") & (d.x < 0),
        d.x > 9,
        d.time < 3,
        d.status != 1,
    ]
    risks = {"cox": d[["cox_2y", "cox_5y"]], "other": d[["cox_2y", "poor"]]}
    assert_same(
        found, validate(d.time, d.status, risks, [2, 5], subgroups=dict(enumerate(masks)), recalibrate=True)
    )
    assert found.model.unique().tolist() == ["cox", "cox, recalibrated", "other", "other, recalibrated"]
    assert "nobody is in this subgroup" in page() and "before the horizon" in page()
    assert not re.search(r"\bnan\b", page())
    assert len(pd.read_csv("out/tables/recalibration.csv")) == 4

    Path("out/figures/calibration_mine.png").write_text("mine")
    run(d, f"{PLAIN} --risk good")
    assert not Path("out/tables/recalibration.csv").exists()
    assert not [*Path("out/figures").glob("*cox*"), *Path("out/figures").glob("*sex*")]
    assert b"mine" in contents("out/figures").values()


def test_the_report_of_a_fit_is_not_overwritten(run, simulate):
    Path("out").mkdir()
    for name in ("model.npz", "report.html"):
        Path("out", name).write_text("fit")
    assert "would replace out/report.html" in run(simulate(100), f"{PLAIN} --risk good", fails=True)
    assert set(contents("out").values()) == {b"fit"}


def test_a_saved_forest_in_another_unit_of_time(run, simulate, undrawn):
    old, d = simulate(400, seed=1), simulate(300)
    forest = SubdistributionForest(20, random_state=0).fit(old[["x", "sex"]], follow_up(old))
    forest.save("model.npz", {"time_unit": "years"})
    options = "--time time --status status --horizon 60 --model model.npz"
    assert "--time-unit" in run(d.assign(time=12 * d.time), options, fails=True)
    found = run(d.assign(time=12 * d.time), f"{options} --time-unit months")
    assert_same(found, validate(d.time, d.status, load("model.npz").predict_cif(d, 5), 5))
    assert "same patients" not in run.printed
    run(old, f"{PLAIN} --time-unit years --model model.npz")
    assert "same patients" in run.printed


def test_comparators_never_see_the_patients_they_are_judged_on(run, simulate, undrawn):
    rng = np.random.default_rng(7)
    d = simulate(600)[["time", "status", "good"]].assign(
        **{f"noise{k}": rng.normal(size=600) for k in range(30)}
    )
    found = run(
        d, f"{PLAIN} --risk good --compare forest --compare cox --compare fine-gray --holdout 0.5 --trees 30"
    )
    auc = found.query("measure == 'auc' and approach == 'accounting'").set_index("model").estimate
    assert auc["good"] > 0.65 and (auc[["Forest", "Cox", "Fine-Gray"]] < 0.6).all()
    assert pd.read_csv("out/tables/counts.csv").n.item() == 300 and "used to fit the models" in page()
    assert "good" not in pd.read_csv("out/tables/coefficients.csv").term.tolist()


def test_rows_left_out_of_either_file_are_counted(run, simulate, undrawn):
    old, d = (simulate(200, seed)[["time", "status", "x"]] for seed in (1, 2))
    old.assign(time=old.time.where(old.index > 2)).to_csv("old.csv", index=False)
    found = run(
        d.assign(status=d.status.where(d.index > 1)), f"{PLAIN} --compare cox --train old.csv --quiet"
    )
    risk = Cox(penalty=1).fit(old[3:][["x"]], follow_up(old[3:])).predict_cif(d[2:], 5)
    assert_same(found, validate(d.time[2:], d.status[2:], risk, 5))
    for text in ("2 rows left out", "old.csv: 3 rows left out"):
        assert text in run.printed and text in page()


def test_imputed_sets_with_the_original_first(run, simulate, undrawn):
    d = simulate(200).reset_index()
    sets = [
        d.assign(imp=k, good=d.good.where(d.index % 3 > 0, d.poor / k if k else np.nan)) for k in range(4)
    ]
    found, stacked = (
        run(pd.concat(sets), f"{PLAIN} --risk good --imputation imp --id index"),
        pd.concat(sets[1:]),
    )
    assert_same(found, validate(stacked.time, stacked.status, stacked.good, 5, imputation=stacked.imp))
    assert "200 patients" in run.printed and "3, pooled by Rubin" in page()


def test_imputation_recovers_the_kfres_performance_in_everyone(run, undrawn):
    options = f"{KFRE} --horizon 5 --region north-america --bootstrap 0 --subgroup acr_mg_mmol>30"
    gaps = kidney_registry(4000, acr_gaps=True)
    truth, kept, imputed = (
        run(d, f"{options} {more}").query("approach == 'accounting'").set_index(["subgroup", "measure"])
        for d, more in ((kidney_registry(4000), ""), (gaps, "--drop-incomplete"), (gaps, "--impute 5"))
    )
    assert "4,000 synthetic patients." in run.printed and "imputed 5 times" in page()
    assert imputed.estimate["all", "observed"] == pytest.approx(truth.estimate["all", "observed"])
    assert kept.lower["all", "observed"] > truth.estimate["all", "observed"]
    for key in ("all", "mean_predicted"), ("all", "auc"), ("acr_mg_mmol>30", "observed"):
        assert imputed.lower[key] < truth.estimate[key] < imputed.upper[key]
    assert imputed.se["all", "auc"] > truth.se["all", "auc"]


def test_a_subgroup_that_is_too_small_in_some_imputed_sets_is_left_out(run, undrawn):
    d = kidney_registry(600, acr_gaps=True)
    rules = [f"acr_mg_mmol>{cut}" for cut in (30, d.acr_mg_mmol.nlargest(5).iloc[-1])]
    options = f"{KFRE} --horizon 5 --region north-america --bootstrap 0 --impute 10"
    found = run(d, f"{options} --subgroup {rules[0]} --subgroup {rules[1]}")
    assert set(found.subgroup) == {"all", rules[0]}
    assert f"only some imputed data sets have them: {rules[1]}" in run.printed


def test_a_compared_forest_is_not_trained_on_gaps_that_the_cohort_has_lost(run, undrawn):
    rng = np.random.default_rng(0)
    status = rng.choice(3, 3000, p=[0.6, 0.3, 0.1])
    d = pd.DataFrame({"time": np.where(status, rng.uniform(1, 4, 3000), 6), "status": status})
    d = d.assign(x=rng.normal(size=3000), lab=lambda d: d.x + rng.normal(size=3000))
    d["lab"] = d["lab"].mask(rng.random(3000) < np.where(status == 1, 0.1, 0.6))  # measured in the sick
    found = run(d, f"{PLAIN} --compare forest --holdout 0.5 --trees 30 --impute 2 --bootstrap 0")
    assert 0.9 < found.query("measure == 'oe' and approach == 'accounting'").estimate.item() < 1.1


def test_a_formula_from_fit_to_equation_to_validation(run, simulate, undrawn, monkeypatch):
    monkeypatch.setattr("subforest.reports.plots.style.render", lambda *_: b"")
    old, d = (simulate(400, seed)[["time", "status", "x", "sex", "poor"]] for seed in (1, 2))
    old.to_csv("old.csv", index=False)
    formula = "--formula 'ns(x, 2) + sex'"
    app(
        shlex.split(f"fit old.csv {PLAIN} --method fine-gray {formula} --exact-baseline --out fit"),
        standalone_mode=False,
    )
    found = run(d, f"{PLAIN} --model fit/equation.toml --compare fine-gray --train old.csv {formula}")
    risk = FineGray(formula="ns(x, 2) + sex").fit(old, follow_up(old)).predict_cif(d, 5)
    expected = validate(d.time, d.status, risk, 5).measures.query("measure == 'brier'").estimate
    np.testing.assert_allclose(found.query("measure == 'brier'").estimate, [*expected, *expected], atol=1e-7)
    assert "p_proportional" in pd.read_csv("out/tables/term_tests.csv")


def test_recalibrated_models_are_saved(run, undrawn):
    d = (
        kidney_registry(800)
        .assign(guess=lambda d: 1 - d.egfr / 31)
        .replace({"sex": {"male": "M", "female": "F"}})
    )
    options = "--time-unit days --horizon 1826 --region north-america --risk guess --bootstrap 0"
    found = run(d, f"{KFRE} {options} --recalibrate").query("approach == 'accounting'")
    assert "Saved out/models/kfre-recalibrated.npz" in run.printed
    observed = found.query("measure == 'observed'").estimate.iloc[0]
    for name, horizon in (
        ("kfre-recalibrated.npz", 5),
        ("kfre-recalibrated.toml", 5),
        ("guess-recalibrated.npz", 1826),
    ):
        assert load(f"out/models/{name}").predict_cif(d, horizon).mean() == pytest.approx(observed)
    Path("out/models/kfre-recalibrated.npz").rename("ours.npz")
    again = run(d, f"{KIDNEY} --time-unit days --horizon 1826 --model ours.npz").query(
        "approach == 'accounting'"
    )
    brier = found.query("measure == 'brier' and model == 'KFRE, recalibrated'").estimate.item()
    assert again.query("measure == 'brier'").estimate.item() == pytest.approx(brier)


def test_names_stay_text(run, simulate):
    names = {"good": "=A1", "poor": "<b>$\\x$", "sex": "a_b%"}
    d = simulate(200).rename(columns=names)
    found = run(d, f"{PLAIN} --risk =A1 --risk '<b>$\\x$' --subgroup a_b%=male")
    assert set(found.model) == {"'=A1", "<b>$\\x$"} and "<b>" not in page() and "&lt;b&gt;" in page()
    assert r"a\_b\%" in Path("out/tables/performance_a-b-male.tex").read_text()


@pytest.mark.parametrize("status", ["1 + (status != 1)", "2 * (status == 2)", "1 * (status == 1)"])
def test_cohorts_that_lack_an_outcome(run, simulate, undrawn, status):
    d = simulate(100)
    d["status"] = d.eval(status)
    assert run(d, f"{PLAIN} --risk good --competing 2").query("measure == 'brier'").estimate.notna().all()
    assert ("Nobody is censored" in run.printed) == ("Nobody is censored" in page()) == (d.status > 0).all()
    assert not re.search(r"\bnan\b", page())


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_run_leaves_the_last_results(run, simulate, undrawn, monkeypatch, fault):
    d = simulate(100)
    run(d, f"{PLAIN} --risk good --figures plots")
    before = contents(".")

    def fail(*_):
        raise fault

    monkeypatch.setattr(report, "write_page", fail)
    run(d, f"{PLAIN} --risk poor --figures plots", fails=1 if isinstance(fault, OSError) else 130)
    assert contents(".") == before


def test_the_examples_in_the_manual(tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "validation.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL)
    for line in dict(blocks)["sh"].replace("\\\n", " ").splitlines():
        app(shlex.split(line, comments=True)[1:], standalone_mode=False)
    names = {}
    exec("".join(code for kind, code in blocks if kind == "python"), names)
    query = "measure == 'auc' and subgroup == 'all' and model != 'Fine-Gray'"
    complete = names["result"].measures.query(query).estimate.to_numpy()
    for imputed in pd.read_csv("validation/measures.csv").query(query), names["pooled"].measures.query(query):
        assert len(imputed) == 4 and ((imputed.lower < complete) & (complete < imputed.upper)).all()
    assert load("recalibrated.npz").last_time_ == 5


def test_a_report_that_is_not_an_earlier_validation_is_not_overwritten(run, simulate, undrawn):
    Path("out").mkdir()
    Path("out/report.html").write_text("the report of fit")
    cohort = simulate(200).assign(predicted=0.3)
    assert "report.html" in run(cohort, f"{PLAIN} --risk predicted", fails=True)
    assert [file.read_text() for file in Path("out").iterdir()] == ["the report of fit"]


def test_the_summary_judges_every_horizon_and_flags_one_that_few_reach(run, simulate, undrawn):
    d = simulate(2000).assign(high=lambda d: d.good**0.5)
    last = np.sort(d.time)[-4].round(3)
    run(d, f"--time time --status status --horizon 5 --horizon {last} --risk m=high,high")
    brief = page().partition("<h2>In brief")[2].partition("<h2>")[0]
    assert re.search(r"on average by time 5, which is [\d.]+ percentage points too high", brief)
    assert f"on average by time {last}" in brief and brief.count("still at risk by then") == 1


def test_the_median_follow_up_is_by_reverse_kaplan_meier(run, simulate, undrawn):
    d = simulate(5000, rate=0.3)
    run(d, f"{PLAIN} --risk good")
    median = float(re.search(r"reverse Kaplan-Meier, is ([\d.]+)", page())[1])
    assert d.time.median() < 2 and median == pytest.approx(d.close.median(), abs=0.3)
