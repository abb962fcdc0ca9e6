"""subforest's `validate`. With `complete`, it sees the cohort as if nobody had been lost."""

from subforest import validate

MEASURES = ["oe", "auc", "brier", "ipa"]


def estimate(X, y, times, seed, censoring="auto", covariates=False, approach="accounting", complete=False):
    time, status = (y.complete_time, y.complete_status) if complete else (y.time, y.status)
    known = X.drop(columns="risk") if covariates else None
    result = validate(
        time, status, X.risk, times, covariates=known, censoring=censoring, measures=MEASURES, verbose=False
    )
    rows = result.measures[result.measures.approach == approach]
    is_robust = any(note.code == "dependent-censoring" for note in result.notes)
    return dict(zip(rows.measure, rows.estimate, strict=True)) | {"doubly_robust": is_robust}
