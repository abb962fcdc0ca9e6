"""What Behning's study spends on a replicate of each method, and what its full design should take.

    python benchmarks/pipeline.py

The hours are projected from short timings. After a full run, results/snapshot/record.json has the real ones.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import yaml

from harness import best_seconds, report
from subforest.papers.behning.design import Design
from subforest.simulation.run.runner import Runner

CONFIG = yaml.safe_load((Path(__file__).parents[1] / "config/config.yaml").read_text())


def main():
    study = Design.from_config(CONFIG).study()
    runner, seconds, fits = Runner(study), defaultdict(list), defaultdict(int)
    for cell in study.cells():
        data, name = runner.draw(cell.scenario, 0), study.methods[cell.method].name
        if name not in seconds:
            runner.fit(cell.method, data)  # it may have to compile
        results = runner.fit(cell.method, data)
        scoring = best_seconds(lambda given=(data, results): runner.scored(*given), 3)
        drawing = best_seconds(lambda cell=cell: runner.draw(cell.scenario, 0), 3) / len(study.methods)
        seconds[name].append((results["seconds"], scoring + drawing))
        fits[name] += study.replicates_of(cell)
    rows = [
        {"method": name, "fits": fits[name], "ms to fit": 1000 * fit, "ms to draw and score": 1000 * around}
        | {"core hours": fits[name] * (fit + around) / 3600}
        for name, own in seconds.items()
        for fit, around in [np.mean(own, axis=0)]
    ]
    report("The full design of Behning et al., averaged over its scenarios", rows)


if __name__ == "__main__":
    main()
