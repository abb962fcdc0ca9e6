import numpy as np
import pandas as pd
import pytest

from subforest import read_cohort


@pytest.fixture(scope="session")
def cohort():
    """Synthetic, with markup in a name, a level and a cause, a code for missing, and a rare level."""
    rng, n = np.random.default_rng(0), 800
    frame = pd.DataFrame(
        {
            "age": rng.uniform(40, 90, n).round(),
            "<i>lab</i>": rng.lognormal(0, 0.3, n).round(2),
            "smoker": rng.integers(2, size=n),
            "ward": ["Fabry"] * 3 + [*rng.choice(["east", '"><script>document.title=1</script>'], n - 3)],
        }
    )
    rates = [0.1, 0.1 * frame["<i>lab</i>"] ** 2 * (1 + frame.smoker), 0.1 * np.exp((frame.age - 65) / 15)]
    times = [rng.exponential(365 / rate, n) for rate in rates]
    status = np.array(["alive", "relapse", "<u>death</u>"])[np.argmin(times, axis=0)]
    frame = frame.assign(days=np.ceil(np.min(times, axis=0)), status=status)
    causes = {"event": "relapse", "competing": "<u>death</u>", "censored": "alive"}
    return read_cohort(frame, time="days", time_unit="days", missing="-99", **causes)
