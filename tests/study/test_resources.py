"""What the rules ask of a cluster."""

import re

from study.pipeline_runs import PROJECT, snakemake


def requests(folder, attempt):
    """The memory and minutes of each job, by its rule and its log, in a design that uses them all."""
    settings = {"n": 1000, "p": 50, "k": 20, "authors_results": str(folder)}
    settings["methods"] = ["reference", "root", "node", "root_published", "node_published"]
    mine = {"generator": "behning", "methods": ["truth"], "measures": ["mse"], "times": [5], "replicates": 1}
    settings["studies"] = {"mine": mine}
    printed = snakemake(folder, "snapshot", "snapshot_study", "-n", "--attempt", attempt, cores=2, **settings)
    found = {}
    for rule, text in re.findall(r"^(?:local)?rule (\w+):\n((?: +.*\n)+)", printed, re.MULTILINE):
        if log := re.search("    log: (.*)", text):  # the others only name targets
            found[rule, log[1]] = [
                int(re.search(rf"\b{name}=(\d+)", text)[1]) for name in ("mem_mb", "runtime")
            ]
    return found


def test_every_rule_asks_for_more_on_a_retry(tmp_path):
    (tmp_path / "setup1_results_data.rda").touch()
    first, second = requests(tmp_path, 1), requests(tmp_path, 2)
    rules = "".join(path.read_text() for path in PROJECT.glob("workflow/rules/*.smk"))
    commands = re.findall(r"^ *rule (\w+):\n(?:(?!\s*rule\b).*\n)*? +shell:", rules, re.MULTILINE)
    commands.remove("job")  # the others inherit from it, and it never runs itself
    commands += re.findall(r"^use rule \w+ as (\w+)", rules, re.MULTILINE)
    assert {"fit_study", "draw_truth", "compare", "example_cohort", *commands} <= {rule for rule, _ in first}
    assert "mem_mb=" not in rules  # every request comes from `request`, which adds the overhead and a margin
    assert second == {job: [2 * amount for amount in amounts] for job, amounts in first.items()}
