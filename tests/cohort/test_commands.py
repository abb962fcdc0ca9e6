"""`fit` and `predict` as a user meets them."""

import html
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from subforest import SubdistributionForest
from subforest.cli import app
from subforest.reports.fit.report import ALWAYS_WRITTEN

FIT = [
    "--time",
    "time",
    "--status",
    "status",
    "--horizon",
    "0.5",
    "--method",
    "forest",
    "--trees",
    "30",
    "--quiet",
]
ODD_NAMES = ["=A1", "<b>", "a_b%$^$"]


def patients(n=300):
    """The event is likelier for ward 01, grade 2, and a high lab value."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "patient_id": [f"{i:05d}" for i in range(n)],
            "ward": rng.choice(["01", "02", "10"], n),
            "grade": rng.choice([1, 2, 3], n),
            "sex": rng.choice(["female", "male"], n),
            "smoker": rng.random(n) < 0.4,
            "lab": rng.normal(size=n).round(3),
        }
    )
    rate = np.exp(1.5 * (frame.ward == "01") + 1.5 * (frame.grade == 2) + frame.lab + frame.smoker - 1.5)
    times = [rng.uniform(0, 3, n), rng.exponential(1 / rate), rng.exponential(2, n)]
    return frame.assign(time=np.min(times, axis=0), status=np.argmin(times, axis=0))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    patients().to_csv(folder / "cohort.csv", index=False)
    arguments = ["fit", str(folder / "cohort.csv"), *FIT, "--categorical", "grade", "--out", str(folder)]
    with pytest.warns(UserWarning, match="'patient_id' .it looks like an identifier"):
        app([*arguments, "--horizon", "1.25", "--missing", "-99"], standalone_mode=False)
    return folder


@pytest.fixture
def predict(command, fitted, tmp_path):
    def run(frame, name="new.csv", model=fitted, **options):
        writers = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
        if name.endswith("sav"):
            pyreadstat.write_sav(frame, str(tmp_path / name), **options)
        else:
            writers[name.split(".")[1]](tmp_path / name, index=False, **options)
        code, errors = command("predict", model, tmp_path / name, "--out", tmp_path / "risks.csv", "--quiet")
        assert code == 0, errors
        return pd.read_csv(tmp_path / "risks.csv", dtype={"patient_id": str}), errors

    return run


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_fit_gives_the_librarys_forest(fitted, predict):
    frame = patients()
    covariates = frame[["ward", "grade", "sex", "smoker", "lab"]].astype({"ward": "category", "grade": str})
    forest, y = SubdistributionForest(30, random_state=0), frame[["time", "status"]]
    forest.fit(covariates.astype({"grade": "category"}), y)
    stored = forest._shareable([0.5, 1.25])
    risks, errors = predict(frame)
    assert errors == ""
    names = ["risk_{}", "competing_{}", "risk_{}_lower", "risk_{}_upper"]
    results = [name.format(h) for name in names for h in (0.5, 1.25)]
    assert list(risks) == ["row", "patient_id", *results, "patient_level"]
    assert risks["patient_id"].tolist() == frame["patient_id"].tolist()
    assert risks["row"].tolist() == list(range(2, 302))
    np.testing.assert_allclose(risks.iloc[:, 2:4], stored.predict_cif(covariates, [0.5, 1.25]), atol=1e-12)
    np.testing.assert_allclose(risks.iloc[:, 4:6], stored.predict_cif(covariates, [0.5, 1.25], 2), atol=1e-12)
    held_out = pd.read_csv(fitted / "out_of_bag_risks.csv")
    rest, covariates = held_out["fold"] != 1, covariates.astype({"grade": "category"})
    expected = forest.fit(covariates[rest], y[rest]).predict_cif(covariates[~rest], 0.5)[:, 0]
    np.testing.assert_allclose(held_out["risk_0.5"][~rest], expected, atol=1e-12)


def test_the_report_is_whole_and_self_contained(fitted):
    page = (fitted / "report.html").read_text()
    for heading in ("In brief", "Methods", "Participants", "The model", "Performance", "Settings"):
        assert f"<h2>{heading}" in page
    assert (
        page.count("src=") == page.count('src="data:image/png') == len([*fitted.glob("figures/*.pdf")]) >= 7
    )
    assert "http" not in page.replace("http-equiv", "").split("<img")[0]
    assert str(fitted) not in page
    measures = (
        pd.read_csv(fitted / "measures.csv").query("cause == 1").set_index(["horizon", "measure"])["estimate"]
    )
    assert measures[0.5, "auc"] > 0.7
    assert f"{measures[0.5, 'auc']:.3f}" in page
    assert b"00123" not in (fitted / "model.npz").read_bytes()


NEW_FILES = {
    "reordered.csv": lambda d: d.drop(columns=["time", "status"]).iloc[:, ::-1].assign(extra="<5"),
    "capitals.csv": lambda d: d.assign(sex=d.sex.str.upper()).rename(columns=str.title),
    "numbers.csv": lambda d: d.astype({"ward": int, "grade": float, "smoker": int}),
    "numbers.xlsx": lambda d: d.astype({"ward": int}),
    "floats.parquet": lambda d: d.astype({"ward": float, "grade": float, "sex": "category"}),
    "text.parquet": lambda d: d.astype(str),
    "plain.sav": lambda d: d.astype({"smoker": float}),
}


@pytest.mark.parametrize("name", NEW_FILES)
def test_columns_are_read_as_the_model_knows_them(predict, name):
    expected, _ = predict(patients(40))
    risks, errors = predict(NEW_FILES[name](patients(40)), name)
    assert errors == ""
    pd.testing.assert_frame_equal(risks.filter(like="risk"), expected.filter(like="risk"))


def test_one_patient_gets_the_risk_that_they_get_among_many(predict):
    frame = patients(40)
    assert predict(frame[7:8])[0]["risk_0.5"][0] == predict(frame)[0]["risk_0.5"][7]


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx", "new.parquet"])
def test_unseen_categories_and_codes_for_missing_are_missing(predict, name):
    frame = patients(40)
    expected, errors = predict(frame.assign(ward=[None] * 39 + ["01"], sex=np.nan, lab=None), name)
    assert errors == "Warning: Nobody has a value of 'sex', 'lab'.\n"
    risks, errors = predict(frame.assign(ward=["unknown"] * 39 + ["01"], sex="NA", lab=-99), name)
    assert errors.count("\n") == 2
    assert "'ward' has 39 values in categories not seen in training ('unknown')" in errors
    pd.testing.assert_frame_equal(risks.drop(columns="flag"), expected.drop(columns="flag"))
    assert risks.flag.str.contains("nobody has a value of sex, lab; ward has a category").sum() == 39


def test_value_labels_and_their_codes_are_interchangeable(command, predict, tmp_path):
    frame = patients().drop(columns=["patient_id", "smoker"]).rename(columns={"grade": "dose"})
    coded = frame.assign(dose=frame.dose * 10.0)
    book = {"dose": {10: "low", 20: "mid", 30: "high"}}
    pyreadstat.write_sav(coded, str(tmp_path / "train.sav"), variable_value_labels=book)
    model = tmp_path / "out"
    assert command("fit", tmp_path / "train.sav", *FIT, "--dependence", 0, "--out", model) == (0, "")
    expected = predict(coded.assign(dose=coded.dose.map(book["dose"])), model=model)[0]["risk_0.5"]
    assert expected[frame.dose == 2].mean() > expected[frame.dose != 2].mean() + 0.05
    assert predict(coded, model=model)[0]["risk_0.5"].equals(expected)
    other_book = {"dose": {30: "low", 20: "mid", 10: "high"}}
    recoded = predict(coded.assign(dose=40 - coded.dose), "new.sav", model, variable_value_labels=other_book)
    assert recoded[0]["risk_0.5"].equals(expected)


BAD_COHORTS = {
    "'lab' has text where numbers belong ('<5') in row 5": lambda d: d.assign(
        lab=d.lab.astype(object).mask(d.index == 3, "<5")
    ),
    "'time' is negative in rows 2, 3": lambda d: d.assign(time=d.time.mask(d.index < 2, -1)),
    "nobody has the event of interest in column 'status'": lambda d: d.assign(status=d.status // 2 * 2),
    "the horizon 0.5 is past the last follow-up time, 0.25": lambda d: d.assign(time=d.time.clip(upper=0.25)),
    "has no column 'time'": lambda d: d.drop(columns="time"),
    "has no column to use as a covariate": lambda d: d[["patient_id", "time", "status"]],
    "every row is left out": lambda d: d.assign(status=None),
}


@pytest.mark.parametrize("message", BAD_COHORTS)
def test_bad_input_gets_one_sentence_and_changes_nothing(command, fitted, tmp_path, message):
    BAD_COHORTS[message](patients()).to_csv(tmp_path / "bad.csv", index=False)
    before = contents(fitted), contents(tmp_path)
    for out in (fitted, tmp_path / "new" / "deep"):
        code, errors = command("fit", tmp_path / "bad.csv", *FIT[:-1], "--out", out)
        assert code == 1
        errors = "".join(line for line in errors.splitlines(True) if not line.startswith("Warning: "))
        assert errors.startswith("Error: bad.csv")
        assert message in errors
        assert errors.count("\n") == 1
    assert (contents(fitted), contents(tmp_path)) == before


def test_predict_refuses_plainly_and_keeps_the_old_result(command, fitted, tmp_path):
    model, cohort, out = fitted / "model.npz", fitted / "cohort.csv", tmp_path / "risks.csv"
    assert command("predict", model, cohort, "--out", out)[0] == 0
    patients().drop(columns=["lab", "sex"]).to_csv(tmp_path / "narrow.csv")
    patients().assign(lab="high").to_csv(tmp_path / "text.csv")
    before = contents(fitted), contents(tmp_path)
    for arguments, message in [
        ((model, tmp_path / "narrow.csv", "--out", out), "narrow.csv lacks the model's columns 'sex', 'lab'"),
        ((model, tmp_path / "text.csv", "--out", out), "text.csv: column 'lab' has text"),
        ((model, tmp_path / "absent.csv", "--out", out), "absent.csv does not exist"),
        ((model, cohort, "--horizon", 99, "--out", out), "past the last follow-up time"),
        ((model, cohort, "--horizon", "nan", "--out", out), "should be a finite number"),
        ((cohort, cohort, "--out", out), "not a subforest model"),
        ((model, cohort, "--out", cohort), "is an input"),
        ((model, cohort, "--out", tmp_path / "risks.xlsx"), "must end in .csv"),
    ]:
        code, errors = command("predict", *arguments)
        assert (code, errors.count("\n")) == (1, 1)
        assert message in errors
    assert (contents(fitted), contents(tmp_path)) == before


def test_fit_never_overwrites_its_input(command, fitted, tmp_path):
    cohort = shutil.copy(fitted / "cohort.csv", tmp_path / "baseline.csv")
    shutil.copy(fitted / "model.npz", tmp_path)
    before = contents(tmp_path)
    code, errors = command("fit", cohort, *FIT, "--dependence", 0, "--out", tmp_path)
    assert code == 1
    assert "baseline.csv is an input" in errors
    assert contents(tmp_path) == before


def test_fit_spares_a_users_files_that_have_its_names(command, fitted, tmp_path):
    (tmp_path / "covariates.csv").write_text("my only copy")
    code, errors = command("fit", fitted / "cohort.csv", *FIT, "--out", tmp_path)
    assert code == 1
    assert "covariates.csv, which this command has no record" in errors
    assert contents(tmp_path) == {tmp_path / "covariates.csv": b"my only copy"}


def test_users_text_stays_text_and_a_rerun_leaves_nothing_stale(command, tmp_path):
    frame = patients().rename(columns=dict(zip(["lab", "ward", "sex"], ODD_NAMES, strict=True)))
    frame["status"] = frame["status"].replace({1: "<script>"})
    frame.to_csv(tmp_path / "<i>.csv", index=False)
    arguments = ["fit", tmp_path / "<i>.csv", *FIT, "--event", "<script>", "--out", tmp_path / "out"]
    assert command(*arguments, "--tune")[0] == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(html.escape(name) in page for name in ODD_NAMES)
    assert not any(tag in page for tag in ("<b>", "<i>", "<script>"))
    for table in (tmp_path / "out").glob("*.csv"):
        assert table.read_text().count("=A1") == table.read_text().count("'=A1")
    written = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*")}
    assert written > {"model.npz", "tuning.csv", "figures/partial_dependence.pdf", *ALWAYS_WRITTEN}
    assert command(*arguments, "--dependence", 0)[0] == 0
    assert not [*(tmp_path / "out").glob("tuning*"), *(tmp_path / "out").glob("figures/partial*")]


@pytest.mark.parametrize(
    "text",
    [
        "time,status,x\n1,1,0.8\n2,2,0.6\n3,0,0.3\n4,1,0.5\n5,0,0.2\n",
        "time,status,x\n0,1,a\n1,1,b\n",
        "time,status,x,y\n1,1,,3\n2,2,7,\n3,2,,\n",
    ],
)
def test_the_smallest_cohorts_get_a_report_that_says_so(command, tmp_path, text):
    (tmp_path / "tiny.csv").write_text(text)
    code, errors = command("fit", tmp_path / "tiny.csv", *FIT, "--competing", 2, "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert code == 0
    assert "encountered" not in errors
    assert "Risks are uncertain" in page
    assert ("Nobody is censored" in errors) == ("Nobody is censored" in page) == (",0," not in text)


def start(*arguments, **options):
    command = [sys.executable, "-m", "subforest", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def test_a_full_disk_leaves_the_old_result(fitted):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    before = contents(fitted)
    process = start("fit", fitted / "cohort.csv", *FIT, "--seed", 1, "--out", fitted, preexec_fn=fill_disk)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert errors.splitlines()[-1].startswith(f"Error: {fitted}")
    assert "Traceback" not in errors
    assert contents(fitted) == before


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_fit_leaves_the_old_result(fitted, interruption):
    before = contents(fitted)
    arguments = ["fit", fitted / "cohort.csv", *FIT[:-3], "--trees", 100_000, "--threads", 1, "--out", fitted]
    process = start(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while (line := process.stderr.readline()) and "%|" not in line:
        pass
    process.send_signal(interruption)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + interruption
    assert "Traceback" not in errors
    assert contents(fitted) == before


def test_help_imports_no_heavy_library():
    code = "import sys, subforest.cli; print(*{'numpy', 'pandas', 'rich', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
