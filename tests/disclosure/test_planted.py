"""Everything that the commands write is searched for a synthetic cohort's own values.

Every time and every measurement has many digits, so any of them is known on sight. One patient also has a
rare disease, a rare code, and the only biopsy among those with the event.
"""

import pickle
import pickletools
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, SubdistributionForest, load, recalibrate
from subforest.cli import app
from subforest.reports.behning.application import write_application
from subforest.tasks.fit import fit_cohort
from subforest.tasks.specs import ApplicationSpec, FitSpec

pytestmark = pytest.mark.filterwarnings("ignore::subforest.core.notes.NoteWarning")
READ = "cohort.csv --time days --status status"
WORDS = re.compile(r"Zebra|P00\d|1237\.[34]|\b(?:7777|103\.7|4711)|\b9\.87")  # as a table would round them
NUMBER = re.compile(r"\d+\.\d{5,}(?:e-?\d+)?")


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    rng, n = np.random.default_rng(0), 260
    d = pd.DataFrame({"id": [f"P{i:05}" for i in range(n)], "age": rng.uniform(40, 85, n)})
    d = d.assign(lab=rng.lognormal(3, 0.5, n), disease=rng.choice(["GN", "diabetes"], n), hiv=0)
    rates = [0.08, 0.15 * d.lab / 20, 0.1 * np.exp((d.age - 60) / 25)]
    times = [rng.exponential(365 / rate, n) for rate in rates]
    d = d.assign(
        days=np.min(times, axis=0).clip(max=rng.uniform(4000, 4500, n)), status=np.argmin(times, axis=0)
    )
    d["biopsy"] = np.where(d.status == 1, np.nan, rng.uniform(1, 8, n))
    d.loc[0, ["disease", "hiv", "biopsy", "days", "status"]] = "Zebra fever", 1, 9.8713579, 1237.3713, 1
    d.loc[1, ["age", "days", "status"]] = 103.71357, 4711.1357, 2
    d.loc[2, ["days", "lab"]] = np.nan, 7777.1357  # a row that is left out
    monkeypatch.chdir(tmp_path)
    d.to_csv("cohort.csv", index=False)
    return d


@pytest.fixture
def drawn(monkeypatch):
    """The numbers and the texts of all figures, in place of their pixels."""
    found = []

    def render(figure, *_):
        for axes in figure.axes:
            found.extend(line.get_xydata() for line in axes.lines)
            found.extend(path.vertices for each in axes.collections for path in each.get_paths())
            found.extend(np.asarray(each.get_offsets()) for each in axes.collections)
            found.extend(
                [np.array([*axes.get_xlim(), *axes.get_ylim()]), *(t.get_text() for t in axes.texts)]
            )
        return b""

    monkeypatch.setattr("subforest.reports.plots.style.render", render)
    return found


def run(line):
    app(shlex.split(line), standalone_mode=False)


def parts_of(path):
    """A file's texts and arrays; none if it says that it is not to be shared."""
    content = path.read_bytes()
    if b"patient_level" in content[:2000].split(b"\n")[0][: 60 if path.suffix == ".npz" else None]:
        return []
    if path.suffix == ".npz":
        arrays = dict(np.load(path))
        return [arrays.pop("header").tobytes().decode(), *arrays.values()]
    return [content.decode()]


def parts_of_pickle(model):
    buffers = []
    content = pickle.dumps(model, 5, buffer_callback=buffers.append)
    arguments = [argument for _, argument, _ in pickletools.genops(content)]
    raw = [
        *(each.raw().tobytes() for each in buffers),
        *(a for a in arguments if isinstance(a, bytes | bytearray)),
    ]
    arrays = [np.frombuffer(each) for each in raw if len(each) % 8 == 0]
    return [*arrays, *(repr(argument) for argument in arguments if isinstance(argument, str | float))]


def leaks(parts, cohort, risks=()):
    own = np.concatenate([cohort[["days", "age", "lab", "biopsy"]].to_numpy().ravel(), np.ravel(risks)])
    own, text = np.sort(own[own > 0]), " ".join(part for part in parts if isinstance(part, str))
    arrays = [np.ravel(part) for part in parts if not isinstance(part, str) and part.dtype.kind == "f"]
    numbers = np.concatenate([np.array(NUMBER.findall(text), float), *arrays])
    numbers = numbers[np.isfinite(numbers) & (np.abs(numbers) < 1e9)]
    nearest = own[np.searchsorted(own, numbers * (1 - 1e-9)).clip(max=len(own) - 1)]
    return [*WORDS.findall(re.sub(r"\d\.\d{5,}", "", text)), *numbers[np.abs(numbers / nearest - 1) < 1e-9]]


def files_with_leaks(folder, cohort, drawn, risks=()):
    found = {path.name: leaks(parts_of(path), cohort, risks) for path in folder.rglob("*.*")}
    return {name: each for name, each in (found | {"figures": leaks(drawn, cohort, risks)}).items() if each}


@pytest.mark.parametrize(
    "options",
    [
        "--method ensemble --trees 10 --subgroup disease",
        "--method forest --trees 20",
        "--method cause-specific",
        "--method fine-gray --formula 'ns(age, 3) + bs(lab, df = 4) + disease + hiv'",
    ],
)
def test_fit_writes_nobodys_value(cohort, drawn, tmp_path, options):
    run(f"fit {READ} --horizon 730 --horizon 1826 --bootstrap 0 {options} --out out")
    risks = pd.read_csv("out/out_of_bag_risks.csv").filter(regex=r"_\d+$")
    assert drawn and not files_with_leaks(tmp_path / "out", cohort, drawn, risks)
    marked = {path.name for path in (tmp_path / "out").rglob("*.*") if not parts_of(path)}
    assert marked == {"out_of_bag_risks.csv", "left_out.csv"}
    assert pd.read_csv("out/left_out.csv").row.tolist() == [4]
    assert list(pd.read_csv("out/participant_flow.csv")) == ["Step", "Subjects"]


def test_validate_and_predict_write_nobodys_value(cohort, drawn, tmp_path):
    used = cohort.dropna(subset="days")
    model = CauseSpecificCox(formula="age + ns(lab, 2)", horizon=1826).fit(
        used, used[["days", "status"]].rename(columns={"days": "time"})
    )
    model.save("model.npz")
    run(
        f"validate {READ} --horizon 1826 --model model.npz --recalibrate --subgroup disease "
        "--bootstrap 0 --out out"
    )
    assert not files_with_leaks(tmp_path / "out", cohort, drawn, load("model.npz").predict_cif(used, 1826))
    run("predict model.npz cohort.csv --horizon 1826 --out risks.csv")
    assert not parts_of(tmp_path / "risks.csv")


def test_no_tables_of_one_fit_differ_by_a_patient(cohort, drawn):
    options = "--method cox --formula age --centre disease --keep disease --subgroup disease=GN"
    run(f"fit {READ} --horizon 1826 --bootstrap 0 --dependence 0 {options} --subgroup disease --out out")
    centres = pd.read_csv("out/centres.csv").drop_duplicates("centre").set_index("centre").n
    rows = pd.read_csv("out/baseline.csv").set_index("Value")["All (n=259)"]
    assert centres.sum() == 259 and [int(rows[name].split()[0]) for name in centres.index] == list(centres)
    assert set(pd.read_csv("out/measures.csv").subgroup) == {"all", *("disease=" + centres.index)}


def test_a_few_patients_are_set_apart_neither_by_centres_nor_by_a_rare_cause(cohort):
    centre = np.where((cohort.age > 60) ^ (cohort.index == 5), "old", "young")
    status = np.where(cohort.status == 2, 2 * (cohort.index < 8), cohort.status)
    cohort.assign(centre=centre, status=status)[["days", "status", "age", "centre"]].to_csv(
        "c.csv", index=False
    )
    options = {"method": "cause-specific", "centre": "centre", "subgroup": ["age>60"], "bootstrap": 0}
    spec = FitSpec.of(cohort="c.csv", out="out", read={"time": "days"}, horizon=[1826], **options)
    event, competing = fit_cohort(spec, lambda _: None).causes
    assert event.performance.subgroups[1].startswith("age>60 (")
    assert len(event.importance) and competing.importance.empty and competing.dependence.empty


def test_the_table_of_incidence_hides_a_groups_few_events(cohort, drawn):
    few = cohort.index.isin([*cohort.index[cohort.status == 1][:2], *cohort.index[cohort.status != 1][:30]])
    cohort.assign(ward=np.where(few, "a", "b")).to_csv("cohort.csv", index=False)
    run(f"incidence {READ} --by ward --out out")
    assert pd.read_csv("out/table.csv").Events.tolist()[:2] == ["–", "–"]


@pytest.mark.parametrize("options", ["--by disease", "--by hiv --horizon 1826", ""])
def test_incidence_shows_no_lone_patient(cohort, drawn, tmp_path, options, capsys):
    run(f"incidence {READ} {options} --out out")
    assert not files_with_leaks(tmp_path / "out", cohort, [*drawn, capsys.readouterr().out])
    sizes = pd.read_csv("out/table.csv").Patients
    assert sizes.min() > 100 and sizes.sum() == 2 * 259


def test_the_application_writes_nobodys_value(cohort, drawn, tmp_path):
    plan = {"trees": 10, "imputations": 2, "interval": 7, "intervals": 200}
    spec = ApplicationSpec.of(
        name="own",
        example=None,
        cohort="cohort.csv",
        out="out",
        figures="figures",
        read={"time": "days"},
        plan=plan,
    )
    write_application(spec)
    assert drawn and not files_with_leaks(tmp_path / "out", cohort, drawn)
    counts = pd.read_csv("out/status_by_interval.csv")[["event", "competing", "censored"]]
    assert not counts.isin([1, 2, 3, 4]).any(axis=None) and counts.sum(axis=None) == 259


@pytest.mark.parametrize(
    "model",
    [CauseSpecificCox(formula="ns(age, 3) + lab + disease + hiv"), SubdistributionForest(10, random_state=0)],
    ids=["regression", "forest"],
)
def test_a_pickle_holds_nobodys_value_and_the_search_would_find_one(cohort, model, tmp_path):
    used = cohort.dropna(subset="days").rename(columns={"days": "time"})
    X, y = used[["age", "lab", "disease", "hiv"]], used[["time", "status"]]
    assert not leaks(parts_of_pickle(model.fit(X, y)), cohort)
    assert not leaks(parts_of_pickle(recalibrate(model, X[1:], y[1:], 1826)), cohort)
    assert len(leaks(parts_of_pickle(vars(model)), cohort)) > 500
    model.save("exact.npz", exact=True)
    assert len(leaks([*np.load("exact.npz").values()], cohort)) > 100
