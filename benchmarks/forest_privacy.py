"""What someone who holds a model file can learn about the patients behind it.

The model is the tutorial's, on its synthetic kidney registry. The reader of the file has every help but the
rows: a large sample of the same population, and the meaning of every number in the file. Each result is set
beside that for a second cohort of the same size, which the model never saw, and which so shows chance.

To see that the recoveries work, pass the tutorial's model.npz from a release that wrote format 1.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import subforest
from cohorts import synthetic
from designs import HARD_DESIGNS, Design, genes, small_effects
from forest_recovery import Leaves, lone_days, peaks, returned
from harness import report
from subforest.core.outcome_frames import as_outcome
from subforest.examples.kidney import kidney_registry
from subforest.models.trees import building

PATIENTS, POPULATION, HORIZON = 4000, 12_000, 5
# A guess is judged in the first few of these. The models lean most on the first three.
TELLING = ["age", "egfr", "acr_mg_mmol", "phosphate_mmol_l", "albumin_g_l", "systolic_bp"]


def registry(n, seed):
    labels = {"event": "kidney failure", "competing": "death", "censored": "censored"}
    dates = {"start": "index_date", "end": "end_date"}
    table = kidney_registry(n, seed).drop(columns="admin_end_date")
    return subforest.read_cohort(table, id="patient_id", status="outcome", **dates, **labels)


def measure(name, model, members, strangers, population):
    leaves, cohorts = Leaves.of(model), (members, strangers)
    x = [model.schema_.encode(cohort.covariates) for cohort in cohorts]
    outcomes = [cohort.follow_up for cohort in cohorts]
    reference = model.schema_.encode(population.covariates)
    own = [leaves.cell_of(outcome) for outcome in outcomes]
    cells = np.intersect1d(*(cell[cell >= 0] for cell in own))
    cells = cells[:: len(cells) // 16 + 1]  # a file of format 1 has thousands
    signal = leaves.signal(reference, cells, PATIENTS)

    row, columns = {"file": name}, [model.schema_.names.index(name) for name in TELLING]
    found = {"lone days": lone_days(leaves, reference), "peaks": peaks(signal, reference, 25)}
    for recovery, (guesses, cell) in found.items():
        cell = cells[cell] if recovery == "peaks" else cell
        row[f"{recovery}: guesses"] = len(guesses)
        for k in (6, 4, 3):
            hits = [returned(guesses, cell, *cohort, columns[:k]) for cohort in zip(x, own, strict=True)]
            row[f"{recovery}: right in {k} covariates / by chance"] = f"{hits[0]} / {hits[1]}"

    # Someone's covariates are known. Were they in the cohort, given their outcome? If so, what was it?
    scores = [signal(rows) for rows in x]
    known = [np.isin(cell, cells) for cell in own]
    mine = [s[k, np.searchsorted(cells, cell[k])] for s, k, cell in zip(scores, known, own, strict=True)]
    row["member, given the event: AUC"] = roc_auc_score(
        np.repeat([1, 0], list(map(len, mine))), np.concatenate(mine)
    )
    row["... found at 1% false"] = np.mean(mine[0] > np.quantile(mine[1], 0.99))
    if name == "format 1":  # the rest needs all the cells
        return row
    row["member, outcome unknown: AUC"] = roc_auc_score(
        np.repeat([1, 0], PATIENTS), np.vstack(scores).max(axis=1)
    )
    aucs = []
    for cohort, outcome, score in zip(cohorts, outcomes, scores, strict=True):
        event = (outcome.status == 1) & (outcome.time <= HORIZON)
        settled = event | (outcome.status == 2) | (outcome.time > HORIZON)
        risk = model.predict_cif(cohort.covariates, HORIZON)[:, 0].clip(1e-3, 1 - 1e-3)
        clues = np.column_stack([np.log(risk / (1 - risk)), score])[settled]
        aucs.append(best_auc(clues, event[settled]))
    return row | {"outcome: AUC in members / strangers": f"{aucs[0]:.3f} / {aucs[1]:.3f}"}


def best_auc(clues, event):
    """Of the best linear use of the clues, which a reader of the file could learn on cohorts of their own."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    return roc_auc_score(
        event, cross_val_predict(LogisticRegression(), clues, event, method="decision_function")
    )


def small_cohorts():
    """The hardest case: few patients, and so few covariates that the trees use them all."""
    rows, reference, visibility = [], synthetic(2000, 4, seed=99).X.to_numpy(), building.VISIBILITY
    forest, ensemble = (
        subforest.SubdistributionForest(100, random_state=0),
        subforest.RiskEnsemble(random_state=0),
    )
    for model, building.VISIBILITY in ((forest, np.inf), (forest, visibility), (ensemble, visibility)):
        totals = np.zeros(3)
        for seed in range(8):
            members, strangers = synthetic(600, 4, seed=seed), synthetic(6000, 4, seed=50 + seed)
            leaves = Leaves.of(model.fit(members.X, members.y))
            both = [
                (cohort.X.to_numpy(), leaves.cell_of(as_outcome(cohort.y))) for cohort in (members, strangers)
            ]
            cells = np.setdiff1d(both[0][1], -1)
            guesses, cell = peaks(leaves.signal(reference, cells, 600), reference, 10)
            right, chance = (returned(guesses, cells[cell], *cohort, range(4)) for cohort in both)
            totals += len(guesses), right, chance / 10
        noise = {"model": type(model).__name__, "noise": np.isfinite(building.VISIBILITY)}
        rows.append(noise | dict(zip(("guesses", "right", "by chance"), totals, strict=True)))
    report("Peaks in eight synthetic cohorts of 600 x 4", rows)


def other_components():
    """A reader of the file knows a person's covariates, and has a like model of another cohort."""
    designs = {
        "boosted trees": replace(HARD_DESIGNS["rules"], n=4000),
        "a pattern over time": replace(HARD_DESIGNS["operation"], n=10_000),
        "a ridge, 4 patients to a column": Design(1200, 300, small_effects, lambda x, t: 0.0, genes),
    }
    rows = []
    for name, design in designs.items():
        (X, y, _), (X_other, y_other, _) = design.draw(0), design.draw(1)
        model, twin = (subforest.RiskEnsemble(random_state=0).fit(*design.draw(seed)[:2]) for seed in (0, 2))
        clues, events = [], []
        for rows_x, outcome in ((X, y), (X_other, y_other)):
            own, usual = (
                np.log(m.extrapolate(X.columns).predict_cif(rows_x, 4)[:, 0]) for m in (model, twin)
            )
            clues.append(np.column_stack([own, usual]))
            events.append(((outcome.status == 1) & (outcome.time <= 4)).to_numpy())
        known = np.concatenate([clue[event] for clue, event in zip(clues, events, strict=True)])
        row = {"model with": name, "is used": "further_components" in model.details()}
        row["member, given the event: AUC"] = best_auc(known, np.repeat([1, 0], list(map(sum, events))))
        row["outcome in members: AUC"], row["in strangers"] = map(best_auc, clues, events)
        rows.append(row)
    report("From the risks of an ensemble's other components, in synthetic cohorts", rows)


def main(old):
    members, strangers, population = registry(PATIENTS, 0), registry(PATIENTS, 1), registry(POPULATION, 2)
    files = {"format 1": old} if old else {}
    with tempfile.TemporaryDirectory() as folder:
        for model in (
            subforest.SubdistributionForest(random_state=0),
            subforest.RiskEnsemble(random_state=0),
        ):
            files[type(model).__name__] = path = Path(folder, f"{type(model).__name__}.npz")
            model.fit(members.covariates, members.outcome).save(path)
        rows = [
            measure(name, subforest.load(path), members, strangers, population)
            for name, path in files.items()
        ]
    report(
        f"The synthetic kidney registry, {PATIENTS:,} patients",
        [{"": k} | {r["file"]: r.get(k) for r in rows} for k in list(rows[-1])[1:]],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, help="the tutorial's model file in format 1")
    main(parser.parse_args().old)
    small_cohorts()
    other_components()
