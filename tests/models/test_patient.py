"""One patient: intervals, explanations and instability, for every model in the registry."""

import itertools
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, InputError, NoteWarning, SubdistributionForest, load, read_cohort
from subforest.cli import app, plain_errors
from subforest.core.outcome import Outcome
from subforest.explain import shapley
from subforest.explain.instability import Instability
from subforest.explain.shapley import shapley_values
from subforest.models.base.folds import as_held_out, cross_fit
from subforest.models.covariates.schema import Schema
from subforest.models.registry import METHODS
from subforest.reports.common.wording import Wording
from subforest.reports.plots.instability import instability_caption, instability_plot
from subforest.stats.resampling import assign_folds

DATA = Path(__file__).parent / "data"
COHORT = pd.read_csv(DATA / "three_causes.csv")
X, Y = COHORT[["x", "z", "group"]], COHORT[["exact", "status"]].rename(columns={"exact": "time"})
FORMAT_1 = Path(__file__).parents[1] / "forest/stored/pooled_v1.npz"


@pytest.fixture(scope="module", params=list(METHODS))
def saved(request, tmp_path_factory):
    method, path = METHODS[request.param], tmp_path_factory.mktemp("model") / "model.npz"
    method.build(**method.for_cohorts, n_estimators=40, random_state=0).fit(X, Y).save(path)
    return path


def predict(model, frame, folder, *options):
    frame.to_csv(folder / "new.csv", index=False)
    with pytest.raises(SystemExit) as stop, plain_errors():
        app([*map(str, ["predict", model, folder / "new.csv", "--out", folder / "risks.csv", *options])])
    return pd.read_csv(folder / "risks.csv") if stop.value.code == 0 else None


# We pool the means at risk, and survfit does not. riskRegression's errors are a sandwich, and ours are not.
@pytest.mark.parametrize(("name", "share"), [("cox", 0.002), ("fine-gray", 0.002), ("cause-specific", 0.15)])
def test_the_regressions_limits_are_those_of_r(name, share):
    from_r, model = json.loads((DATA / "limits_expected.json").read_text()), METHODS[name].build().fit(X, Y)
    for cause, expected in enumerate(from_r[name], 1):
        limits = np.transpose(expected, (1, 2, 0))
        ours = model.predict_interval(X[:8], from_r["times"], str(cause))
        assert np.all(np.abs(ours - limits) < share * np.diff(limits))


def test_fine_grays_limits_cover_the_truth_where_its_model_holds():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        x = rng.standard_normal((300, 2))
        ratio, drawn, end = np.exp(x @ [0.6, -0.4]), rng.random(300), rng.uniform(0, 4, 300)
        left = 1 - (1 - (1 - drawn) ** (1 / ratio)) / 0.4  # the risk is 1 - (1 - 0.4 (1 - exp(-t))) ** ratio
        time = np.where(left > 0, -np.log(np.abs(left)), rng.exponential(1, 300))
        y = np.column_stack([np.minimum(time, end), np.where(left > 0, 1, 2) * (time <= end)])
        model = METHODS["fine-gray"].build(**METHODS["fine-gray"].for_cohorts).fit(x, y)
        truth, (lower, upper) = 1 - (1 + 0.4 * np.expm1(-1)) ** ratio, model.predict_interval(x, 1)[:, 0].T
        covered.append((lower < truth) & (truth < upper))
    assert 0.92 < np.mean(covered) < 0.98


def test_every_cause_has_limits_around_its_risk(saved):
    model, times = load(saved), [7.5, 0, 3]
    for cause in map(str, model.causes_ if model.predicts_competing else model.causes_[:1]):
        lower, upper = model.predict_interval(X, times, cause).transpose(2, 0, 1)
        risks = model.predict_cif(X, times, cause)
        assert np.all((lower >= 0) & (lower <= risks + 1e-12) & (risks <= upper + 1e-12) & (upper <= 1))
        assert 0.02 < np.median((upper - lower)[:, 0]) < 0.3
        np.testing.assert_allclose(model.predict_interval(X[5:6], 3, cause)[0, 0], [lower[5, 2], upper[5, 2]])
    assert model.predict_interval(X[:0], times).shape == (0, 3, 2)


def test_a_forests_limits_cover_its_smoothing_and_are_kept(tmp_path):
    rng, covered = np.random.default_rng(0), []
    for seed in range(4):
        x = rng.standard_normal((1200, 4))
        rates = 0.2 * np.exp(x[:, :2] * [0.9, -0.6] + 0.4 * x[:, 2:])
        latent = np.column_stack([rng.uniform(0, 8, 1200), rng.exponential(1 / rates)])
        y = np.column_stack([latent.min(axis=1), latent.argmin(axis=1)])
        forest = SubdistributionForest(100, random_state=seed).fit(x[:800], y[:800])
        copy, truth = pickle.loads(pickle.dumps(forest)), rates / rates.sum(axis=1, keepdims=True)
        truth = truth[800:, 0] * -np.expm1(-3 * rates[800:].sum(axis=1))
        lower, upper = copy.predict_interval(x[800:], 3)[:, 0].T
        covered.append((lower < truth) & (truth < upper))
    assert 0.9 < np.mean(covered) < 0.995
    forest.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        load(tmp_path / "model.npz").predict_interval(x, 3), copy.predict_interval(x, 3)
    )
    assert not np.array_equal(forest.fit(x, y)._intervals().half_widths, copy._intervals().half_widths)
    with pytest.raises(InputError, match="no intervals"):
        SubdistributionForest.paper(n_estimators=5).fit(x, y).predict_interval(x, 3)


def shares(function, x, reference):
    def along(walk, patients):
        return np.concatenate(list(map(function, walk.mixtures())))

    return shapley_values(along, x, reference, np.arange(x.shape[1]), function(x).shape[1])


def by_every_order(function, patient, reference):
    total, orders = np.zeros(len(patient)), list(itertools.permutations(range(len(patient))))
    for order in orders:
        row = reference.copy()
        for column in order:
            before, row[column] = function(row), patient[column]
            total[column] += function(row) - before
    return total / len(orders)


def test_explanations_are_the_mean_over_every_order(saved):
    model, new = load(saved), X[10:14].assign(x=[2.0, np.nan, -1.0, 0.3])
    cause = 2 if model.predicts_competing else 1
    points, typical = model.explain(new, 7.5, cause), model.typical_patient_

    def risk(row):
        return 100 * model.predict_cif(dict(zip(X, row, strict=True)), 7.5, cause).item()

    with warnings.catch_warnings(action="ignore", category=NoteWarning):
        naive = [by_every_order(risk, row, typical.to_numpy(object)[0]) for row in new.to_numpy(object)]
    pd.testing.assert_frame_equal(points, pd.DataFrame(naive, new.index, X.columns), rtol=0, atol=1e-9)
    assert points.attrs["reference"] == pytest.approx(risk(typical.iloc[0]))
    other = model.explain(X, 3, against=X[:1]).sum(axis=1)
    risks = 100 * model.predict_cif(X, 3)[:, 0]
    np.testing.assert_allclose(other, risks - risks[0], rtol=0, atol=1e-9)


@pytest.mark.parametrize("count", [1, 6, 11, 300])
def test_effects_alone_and_in_pairs_have_their_closed_form(count):
    rng = np.random.default_rng(count)
    alone, pairs = rng.normal(size=count), rng.normal(size=(count, count))
    x, reference = rng.normal(size=(9, count)) * (rng.random((9, count)) < 0.97), np.zeros(count)
    values = shares(lambda x: (x @ alone + np.vecdot(x @ pairs, x))[:, None], x, reference)
    np.testing.assert_allclose(values[..., 0], x * (alone + x @ (pairs + pairs.T) / 2), rtol=0, atol=1e-9)


def test_sampled_orders_come_close_and_add_up(monkeypatch):
    rng = np.random.default_rng(0)
    x, coef = rng.normal(size=(20, 12)), np.append(rng.normal(0, 0.4, 11), 0)

    def risks(x):
        return -np.expm1(-np.exp(x @ coef)[:, None] * [0.05, 0.3])

    sampled = shares(risks, x, np.zeros(12))
    np.testing.assert_allclose(sampled.sum(axis=1), risks(x) - risks(0 * x), rtol=0, atol=1e-12)
    np.testing.assert_allclose(shares(risks, x[3:4], np.zeros(12))[0], sampled[3], rtol=0, atol=1e-12)
    monkeypatch.setattr(shapley, "EXACT", 12)
    errors = np.abs(sampled - shares(risks, x, np.zeros(12)))
    assert 0 < errors.mean() < 0.02 * np.abs(sampled).mean() and errors[:, -1].max() < 1e-12


def test_the_typical_patient_is_nobody():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"lab": rng.lognormal(0, 2.5, 301), "year": rng.uniform(1995, 2003, 301)})
    frame["stage"] = pd.Categorical.from_codes(
        np.repeat([0, 1, 2], [130, 60, 111]), list("abc"), ordered=True
    )
    frame["ward"], frame["flag"] = frame.stage.astype(str), frame.index % 3 > 0
    frame["scarce"] = frame.lab.where(frame.index < 9)
    schema = Schema.learn(frame)[0]
    lab = float(f"{frame.lab.median():.1g}")
    assert schema.typical == {"lab": lab, "year": 1999, "stage": 1, "ward": 0, "flag": 1}
    assert schema.usual["year"] == [1995, 2003] and schema.codes == ["flag"] and "scarce" not in schema.usual
    assert 0.98 <= frame.lab.between(*schema.usual["lab"]).mean() < 1


def test_the_shortcut_for_few_patients_reads_as_the_table_does(monkeypatch):
    frame = pd.concat([X, Y], axis=1).assign(stage=X.index % 3 + 1)
    cohort = read_cohort(frame, time="time", competing=[2, 3], missing=["-99", "z=9"], categorical="stage")
    schema = Schema.learn(cohort.covariates)[0]
    cells = {
        "x": [1.5, -99, None, "1,5"],
        "z": [1, 9],
        "group": ["b", " B", np.nan],
        "stage": [2, 2.0, "3"],
    }
    rows = [dict(zip(cells, row, strict=True)) for row in itertools.product(*cells.values())]
    assert 5 < sum(schema._encode_clean(row) is not None for row in rows) < len(rows)
    with warnings.catch_warnings(action="ignore", category=NoteWarning):
        quick = [(schema.encode(row), schema.encode(pd.DataFrame([row]).iloc[:, ::-1])) for row in rows]
        monkeypatch.setattr(Schema, "_encode_clean", lambda *_: None)
        np.testing.assert_array_equal(quick, [(schema.encode(row),) * 2 for row in rows])


def test_the_command_writes_limits_and_explanations(saved, tmp_path):
    model, horizons = load(saved), ["--horizon", 3, "--horizon", 7.5]
    risks = predict(saved, X[:30], tmp_path, *horizons, "--explain")
    np.testing.assert_allclose(risks.filter(like="points_7.5").sum(axis=1), 100 * risks["risk_7.5"])
    np.testing.assert_allclose(risks["points_3_group"], model.explain(X[:30], 3)["group"], atol=1e-12)
    np.testing.assert_allclose(
        risks[["risk_3_lower", "risk_3_upper"]], model.predict_interval(X[:30], 3)[:, 0]
    )
    if model.predicts_competing:
        risks = predict(saved, X[:30], tmp_path, *horizons, "--explain", "--cause", 3, "--no-intervals")
        assert "risk_3_lower" not in risks
        np.testing.assert_allclose(risks.filter(like="points_3").sum(axis=1), 100 * risks["competing_3_3"])
    assert predict(saved, X[:30], tmp_path, *horizons, "--explain", "--cause", "gout") is None


def test_a_file_of_format_1_predicts_without_limits_and_explains_against_the_cohort(tmp_path, capsys):
    model = load(FORMAT_1)
    new = pd.read_csv(FORMAT_1.with_name("synthetic_risks.csv"))[model.schema_.names]
    with pytest.raises(InputError, match="no typical patient"):
        model.explain(new[:1], 1)
    with warnings.catch_warnings(action="always"):
        risks = predict(FORMAT_1, new, tmp_path, "--horizon", 1, "--explain")
    assert "risk_1_lower" not in risks and "taken from these patients" in capsys.readouterr().err
    np.testing.assert_allclose(risks.filter(like="points_1").sum(axis=1), 100 * risks["risk_1"], atol=1e-12)


def test_the_folds_show_the_instability_that_new_samples_would():
    rng, new = np.random.default_rng(0), pd.DataFrame(np.random.default_rng(1).normal(size=(50, 6)))
    found, refits = [], []
    for seed in range(25):
        x = pd.DataFrame(rng.normal(size=(500, 6)))
        latent = np.column_stack([rng.uniform(0, 8, 500), rng.exponential(5 / np.exp(x[[0, 1]] / 2))])
        y = Outcome.coded(latent.min(axis=1), latent.argmin(axis=1))
        model = CauseSpecificCox().fit(x, y)
        shaky = Instability(new, [3], as_held_out(model, new, None, np.array([3.0])))
        for part in cross_fit(CauseSpecificCox().fit, x, y, assign_folds(y, seed), [3]):
            shaky.add(part)
        table = shaky.table()
        found.append(np.mean((table.refitted - table.risk) ** 2))
        refits.append(model.predict_cif(new, 3))
    assert np.sqrt(np.mean(found) / np.var(refits, axis=0, ddof=1).mean()) == pytest.approx(1, abs=0.15)
    words = Wording("relapse", unit="years", synthetic=True)
    assert "relapse (synthetic data)" in instability_plot(table, words).get_suptitle()
    assert "risk at 3 years would differ" in instability_caption(table, words)
