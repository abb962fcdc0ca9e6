"""Follow-up travels in an `Outcome`, and one table counts who is at risk."""

import ast
import re
from pathlib import Path

import subforest

PACKAGE = Path(subforest.__file__).parent
# Where a user's own columns come in.
ENTRY_POINTS = {"validate", "coded", "checked"}
FOLLOW_UP_CLASSES = {"Outcome", "CohortOptions", "Subjects"}  # the carrier; columns' names; simulated columns


def plain_python():
    """Each module without its compiled functions, which take arrays and keep running counts of their own."""
    for path in sorted(PACKAGE.rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        compiled = {"kernel", "step"}
        tree.body = [
            n for n in tree.body if not compiled & set(map(ast.unparse, getattr(n, "decorator_list", [])))
        ]
        if "kernels" not in path.parts:
            yield path, tree


def takes_bare_follow_up(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name not in ENTRY_POINTS:
            names = [argument.arg for argument in [*node.args.args, *node.args.kwonlyargs]]
        elif isinstance(node, ast.ClassDef) and node.name not in FOLLOW_UP_CLASSES:
            names = [ast.unparse(line.target) for line in node.body if isinstance(line, ast.AnnAssign)]
        else:
            continue
        if any(name == "status" or name.endswith("_status") for name in names):
            yield node.name


def counts_at_risk(tree):
    """The ways to count who is still there: sum from the end, compare times, or take from the total."""
    patterns = [
        r"cumsum\(.*::-1.*\[.*::-|\[::-1\]\.cumsum",
        r"(sum|count_nonzero)\([\w.]*time >=?",
        r"len\([\w.]+\) - (np\.append\(0, )?np\.(cumsum|searchsorted)",
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and re.search("|".join(patterns), ast.unparse(node.value)):
            yield ast.unparse(node.targets[0])


def test_no_function_takes_a_bare_status():
    assert [(path.name, name) for path, tree in plain_python() for name in takes_bare_follow_up(tree)] == []


def test_only_the_risk_table_counts_who_is_at_risk():
    # Of person-time, of derivatives, of a distribution, and of those above a threshold of risk.
    other_sums = {"exposure", "later", "true_curve", "positives"}
    found = [(path.name, name) for path, tree in plain_python() for name in counts_at_risk(tree)]
    assert [each for each in found if each[1] not in other_sums] == []


def test_these_checks_can_fail():
    assert list(takes_bare_follow_up(ast.parse("def curve(time, status): ..."))) == ["curve"]
    ways = ["np.cumsum(d[::-1])[::-1]", "np.sum(y.time >= t)", "len(time) - np.searchsorted(time, t)"]
    for way in ways:
        assert list(counts_at_risk(ast.parse(f"n = {way}"))) == ["n"]
