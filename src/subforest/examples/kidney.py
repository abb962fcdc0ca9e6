"""A synthetic registry of advanced chronic kidney disease. No row is a real patient.

Margins and shares of missing values follow the baseline table of the Swedish Renal Registry in Ramspek et
al.'s paper on external validation under competing risks. The coefficients are ours, fitted so that the event
counts, and the KFRE's calibration and concordance, come out near that paper's. They mean nothing clinically.
"""

import numpy as np
import pandas as pd

PATIENTS = 13_489
OPENS, CLOSES = np.datetime64("2012-01-01"), np.datetime64("2018-06-30")

MISSING = {
    "albumin_g_l": 0.069,
    "calcium_mmol_l": 0.134,
    "phosphate_mmol_l": 0.090,
    "bicarbonate_mmol_l": 0.734,
    "potassium_mmol_l": 0.544,
    "bmi": 0.335,
    "systolic_bp": 0.057,
    "diastolic_bp": 0.058,
}

# Weibull hazards per year: log rate, shape, and the weights of what `_event_years` lists.
FAILURE = (-3.55, 1.5, 1.06, -0.18)
DEATH = (-2.83, 1.2, 0.62, 0.1)


def kidney_registry(n: int = PATIENTS, seed: int = 0, *, acr_gaps: bool = False) -> pd.DataFrame:
    """`n` synthetic patients, followed from `index_date` to `end_date`. Each seed gives other patients.

    With `acr_gaps`, as in the example's file, 42% lack ACR, as in the paper. Without, the same patients all
    have their true value, against which an imputation can be checked.

    >>> kidney_registry(100)["outcome"].value_counts().to_dict()
    {'censored': 48, 'death': 30, 'kidney failure': 22}
    """
    rng, patients, failure, death = _draw(n, seed)
    window = (CLOSES - OPENS).astype(int)
    possible = np.ceil(window * rng.random(n) ** 1.03).astype(int)
    days = np.ceil(365.25 * np.minimum(failure, death))
    outcome = np.where(days > possible, "censored", np.where(failure < death, "kidney failure", "death"))
    follow_up = pd.DataFrame(
        {
            "patient_id": [f"SYNTHETIC-{seed}-{number:05d}" for number in range(1, n + 1)],
            "index_date": CLOSES - possible,
            "end_date": CLOSES - possible + np.minimum(days, possible).astype(int),
            "outcome": outcome,
            "admin_end_date": np.full(n, CLOSES),
        }
    )
    for column, share in MISSING.items():
        patients[column] = patients[column].mask(rng.random(n) < share)
    if acr_gaps:
        patients["acr_mg_mmol"] = patients["acr_mg_mmol"].mask(_lacks_acr(rng, patients, outcome))
    for column in ("heart_failure", "cardiovascular_disease", "hypertension", "diabetes"):
        patients[column] = np.where(patients[column], "yes", "no")
    return pd.concat([follow_up, patients], axis=1).assign(synthetic="yes")


def kidney_visits(n: int = PATIENTS, seed: int = 0) -> pd.DataFrame:
    """The later visits of the same synthetic patients, whose first values are those of `kidney_registry`.

    Each one's eGFR heads for about 7 at the time when their kidneys fail, or would have. Every value has
    noise, not every test is done each time, and visits are more frequent where the eGFR is low.

    >>> list(kidney_visits(100))
    ['patient_id', 'visit_date', 'egfr', 'acr_mg_mmol', 'phosphate_mmol_l', 'synthetic']
    """
    registry, (rng, patients, failure, _) = kidney_registry(n, seed), _draw(n, seed)
    days = (registry["end_date"] - registry["index_date"]).dt.days.to_numpy()
    start = patients["egfr"].to_numpy()
    slope = rng.normal(0, 0.5, n) - (start - rng.normal(7, 2, n)) / np.maximum(failure, 0.5)
    # Visits are drawn at the highest rate, of 6 a year, and then thinned.
    who = np.repeat(np.arange(n), rng.poisson(6 * days / 365.25))
    day = np.ceil(days[who] * rng.random(len(who))).astype(int)
    egfr = np.maximum(start[who] + slope[who] * day / 365.25, 4)
    kept, fall = rng.random(len(who)) < 9 / np.maximum(egfr, 9), np.log(start[who] / egfr)

    def measured(column: str, effect: float, noise: float, share: float) -> np.ndarray:
        values = patients[column].to_numpy()[who] * np.exp(rng.normal(effect * fall, noise))
        return np.where(rng.random(len(who)) < share, values, np.nan)

    visits = {
        "patient_id": registry["patient_id"].to_numpy()[who],
        "visit_date": registry["index_date"].to_numpy()[who] + day * np.timedelta64(1, "D"),
        "egfr": measured("egfr", -1, 0.12, 1).round(1),
        "acr_mg_mmol": measured("acr_mg_mmol", 0.4, 0.5, 0.4).round(1).clip(0.1),
        "phosphate_mmol_l": measured("phosphate_mmol_l", 0.25, 0.12, 0.8).round(2),
        "synthetic": "yes",
    }
    return pd.DataFrame(visits)[kept].sort_values(["patient_id", "visit_date"], ignore_index=True)


def _draw(n: int, seed: int) -> tuple[np.random.Generator, pd.DataFrame, np.ndarray, np.ndarray]:
    """The patients, their years to kidney failure and to death, and the stream to draw the rest from."""
    rng = np.random.default_rng([seed, 2012])
    patients = _demographics(rng, n)
    patients = patients.assign(**_measurements(rng, patients))
    return rng, patients, *_event_years(rng, patients)


def _lacks_acr(rng: np.random.Generator, patients: pd.DataFrame, outcome: np.ndarray) -> np.ndarray:
    """Missing at random: it is measured less in the old, and more in diabetes and before kidney failure."""
    logit = -0.05 + 0.25 * (patients["age"] - 72) / 10 - 0.4 * patients["diabetes"]
    return rng.logistic(size=len(patients)) < logit.to_numpy() - 0.6 * (outcome == "kidney failure")


def _demographics(rng: np.random.Generator, n: int) -> pd.DataFrame:
    quantiles = (0, 0.01, 0.05, 0.12, 0.25, 0.36, 0.5, 0.75, 0.93, 0.99, 1)
    age = np.interp(rng.random(n), quantiles, (18, 29, 44, 56, 65.7, 70, 74.3, 81.2, 87.5, 92, 99))
    old = (age - 72) / 10

    def chance(logit: np.ndarray) -> np.ndarray:
        return rng.logistic(size=n) < logit

    causes = np.array(["diabetes", "glomerular disease", "hypertension", "other"])
    utility = np.log([0.225, 0.055, 0.28, 0.43]) + np.outer(old, (-0.15, -0.5, 0.45, 0))
    cause = causes[np.argmax(utility + rng.gumbel(size=(n, 4)), axis=1)]
    diabetes = (cause == "diabetes") | chance(-1.48 + 0.1 * old)
    return pd.DataFrame(
        {
            "age": age.round(1),
            "sex": np.where(rng.random(n) < 0.613, "male", "female"),
            "primary_disease": cause,
            "heart_failure": chance(-1.64 + 0.5 * old + 0.4 * diabetes),
            "cardiovascular_disease": chance(-1.56 + 0.4 * old + 0.4 * diabetes),
            "hypertension": (cause == "hypertension") | chance(0.56 + 0.2 * old),
            "diabetes": diabetes,
        }
    )


def _measurements(rng: np.random.Generator, patients: pd.DataFrame) -> dict[str, np.ndarray]:
    n, age, cause = len(patients), patients["age"].to_numpy(), patients["primary_disease"].to_numpy()
    old, male = (age - 72) / 10, patients["sex"].to_numpy() == "male"
    egfr = 8 + 22 * rng.beta(1.55, 0.9, n)
    low = (21.9 - egfr) / 5.7
    leak = 0.45 * (cause == "diabetes") + 0.6 * (cause == "glomerular disease") + 0.15 * male - 0.23
    leak = leak - 0.17 * old + 0.2 * low + rng.normal(0, 0.91, n)
    log_acr = np.interp(
        leak, (-3.5, -2, -0.674, 0, 0.674, 1.5, 3.5), np.log((0.2, 0.7, 7, 36, 155, 430, 1400))
    )
    creatinine = 88.4 * (175 * age**-0.203 * np.where(male, 1, 0.742) / egfr) ** (1 / 1.154)  # MDRD, solved
    pressure = rng.normal(size=n)
    return {
        "egfr": egfr.round(1),
        "acr_mg_mmol": np.exp(log_acr).round(1),
        "creatinine_umol_l": creatinine.round().astype(int),
        "albumin_g_l": rng.normal(36 - 1.8 * leak, 4.9).round(),
        "calcium_mmol_l": rng.normal(2.29 - 0.04 * low - 0.03 * leak, 0.16).round(2),
        "phosphate_mmol_l": np.exp(rng.normal(0.24 + 0.09 * low + 0.02 * leak, 0.195)).round(2),
        "bicarbonate_mmol_l": rng.normal(22.4 - 0.8 * low, 3.3).round(),
        "potassium_mmol_l": rng.normal(4.43 + 0.06 * low, 0.55).round(1),
        "bmi": np.exp(rng.normal(3.29 + 0.09 * patients["diabetes"].to_numpy(), 0.2)).round(1),
        "systolic_bp": (141 + 6 * leak + 21 * pressure).clip(70).round(),
        "diastolic_bp": rng.normal(77 - 2.5 * old + 1.5 * leak + 5.5 * pressure, 9.8).clip(35).round(),
    }


def _event_years(rng: np.random.Generator, patients: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Years to kidney failure and to death, independent given the covariates."""
    old = (patients["age"] - 72) / 10
    log_acr = np.log(patients["acr_mg_mmol"] / 36)
    kfre = -0.2201 * old + 0.2467 * (patients["sex"] == "male") - 0.5567 * (patients["egfr"] - 22) / 5
    kfre += 0.4510 * log_acr
    albumin = (patients["albumin_g_l"] - 36) / 5

    def draw(weibull: tuple[float, ...], terms: list[pd.Series], rest: pd.Series) -> np.ndarray:
        log_rate, shape, *weights = weibull
        predictor = log_rate + np.column_stack(terms) @ weights + rest.to_numpy(float)
        return (rng.exponential(size=len(patients)) / np.exp(predictor)) ** (1 / shape)

    failure = draw(
        FAILURE,
        [kfre, old],
        0.5 * (patients["phosphate_mmol_l"] - 1.3) + 0.004 * (patients["systolic_bp"] - 141) - 0.08 * albumin,
    )
    illness = 0.65 * patients["heart_failure"] + 0.25 * patients["cardiovascular_disease"]
    death = draw(DEATH, [old, kfre], illness + 0.2 * patients["diabetes"] - 0.25 * albumin)
    return failure, death
