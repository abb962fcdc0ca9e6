"""Which edits change a fingerprint, on a small package of the test's own."""

import sys

import pytest

from subforest.core import fingerprint, python_source
from subforest.papers.behning.setups import load_setup

PACKAGE = {
    "__init__.py": "",
    "__init__.pyi": "from .a.target import value as value\nfrom .plots import draw as draw",
    "plots.py": "draw = 1",
    "a/__init__.py": "__all__ = ['target']",
    "a/target.py": "from .deeper import value",
    "a/deeper.py": "value = 1",
    "b/__init__.py": "import subforest\ndef __getattr__(name):\n    return getattr(subforest, name)",
    "b/other.py": "import subforest as top",
}
PRECISE = [
    "from subforest.a.target import value",
    "from subforest.a import (\n    target as t,  # (a comment)\n)",
    "import os, subforest.a.target",
    "import subforest.a.target as t",
    "from . import target",
    "from .target import *",
    "from ..a.target import value",
    "from subforest.a import *",
    "x = 1; from .. import value",
    "class A:\n    def f(self):\n        if self: from subforest.a import target",
    "from subforest import value",
    "import subforest\nsubforest.value",
    "import subforest.b\nsubforest.value.real",
    "def f():\n    return s.a.target.value\nimport subforest as s",
    "from subforest.b.other import top\ntop.value",
    "import importlib\nimportlib.import_module('subforest.a.target')",
    "import importlib\nimportlib.import_module('subforest.a.target').value",
    "from importlib import import_module as load\nload('.target', __package__)",
    "from importlib import import_module\nimport_module('.a.target', package='subforest')",
    "from importlib import import_module\nimport_module(f'subforest.a.{name}')",
    "from importlib import import_module\nimport_module('subforest.a.' + name)",
    "from importlib import import_module\nimport_module(f'.{name}', __package__)",
]
BROAD = [
    "from subforest import *",
    "from subforest.b.other import *\ntop.value",
    "from subforest.b import value",
    "import subforest.b as b\nb.value",
    "import subforest\ngetattr(subforest, name)",
    "__import__('subforest.b').value",
    "__import__('subforest.a', fromlist=['target'])",
    "from importlib import import_module\nimport_module(name)",
    "from importlib import import_module\nimport_module(name='subforest.a.target')",
    "from importlib import import_module\nimport_module('subforest.%s.target' % name)",
    "from importlib import import_module\nlist(map(import_module, names))",
]


@pytest.fixture
def changes(tmp_path, monkeypatch):
    """Whether the hash of `code`, as subforest.a.main, changes once a line is added to a file."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(fingerprint, "_PACKAGE", tmp_path / "subforest")
    monkeypatch.setattr(fingerprint, "_own_sources", fingerprint._read)

    def hashed(files):
        for name, text in files.items():
            (tmp_path / "subforest" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "subforest" / name).write_text(text)
        return fingerprint.source_hash.__wrapped__("subforest.a.main")

    def changes(code, name, line="edited = 1"):
        files = PACKAGE | {"a/main.py": code}
        return hashed(files) != hashed({name: f"{files[name]}\n{line}"})

    return changes


@pytest.mark.parametrize("code", PRECISE + BROAD)
def test_every_form_of_import_is_followed(changes, code):
    assert changes(code, "a/deeper.py")
    assert not changes(code, "a/deeper.py", "# a comment")
    assert changes(code, "plots.py") == (code in BROAD)


def test_parents_count_but_not_the_names_that_they_load_lazily(changes):
    code = "from subforest.b import other\n'from subforest import plots'"
    assert all(changes(code, name) for name in ("__init__.py", "a/__init__.py", "b/__init__.py"))
    assert not any(changes(code, name) for name in ("a/target.py", "plots.py"))
    code = "from subforest import value, plots"
    assert not changes(code, "__init__.pyi", "from .plots import new as new")
    assert changes(code, "__init__.pyi", "from .plots import draw as value")


def test_a_misspelt_module_is_an_error():
    with pytest.raises(ModuleNotFoundError):
        fingerprint.source_hash("subforest.no_such_module")


def digest(code):
    return python_source.outline(code.encode()).digest


def test_only_the_syntax_counts():
    assert digest('"""A."""\ndef f(x):\n    """B."""\n    return (x +\n 1, "a" "b")  # c') == digest(
        "def f(x): return x+1, 'ab'"
    )
    values = [
        "1",
        "1.0",
        "True",
        "None",
        "0",
        "False",
        "''",
        "b''",
        "'1'",
        "[]",
        "()",
        "...",
        "f'{a}'",
        "f'{a!r}'",
    ]
    values += [
        "f'{a:.2f}'",
        "f'{a} '",
        "a - b - c",
        "a - (b - c)",
        "{**a}",
        "{a}",
        "a[1:]",
        "a[:1]",
        "a[::1]",
    ]
    codes = [f"x = {value}" for value in values] + ["if a:\n b\n c", "if a:\n b\nc", "if a:\n b\nelse:\n c"]
    assert len(set(map(digest, codes))) == len(codes)


def test_the_digest_is_that_of_every_supported_python():
    code = (
        "def f(a, /, *, b=None):\n    return f'{a!r:>{b}} é\\U0001fae9' f'{b=}' '', u'x'\nclass A: x: int = 1"
    )
    assert digest(code)[:12] == "725f1bd66b22"


def test_a_damaged_cache_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    first = python_source.outline.__wrapped__(b"import a")
    assert python_source.outline.__wrapped__(b"import a") == first
    (stored,) = (tmp_path / "syntax").iterdir()
    stored.write_text(stored.read_text()[:20])
    assert python_source.outline.__wrapped__(b"import a") == first


def test_a_setup_and_the_modules_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    files = {
        "mine.py": "import numpy\nfrom my_effects.shapes import eta1\neta2 = eta1",
        "my_effects/shapes.py": "from .sizes import SIZE\ndef eta1(X): return SIZE",
        "my_effects/sizes.py": "SIZE = 3",
        "unused.py": "",
    }
    (tmp_path / "my_effects").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert load_setup(str(tmp_path / "mine.py")).eta1(None) == 3
    for name, text in files.items():
        before = fingerprint.file_hash(tmp_path / "mine.py")
        (tmp_path / name).write_text(f"# a comment\n{text}")
        assert fingerprint.file_hash(tmp_path / "mine.py") == before
        (tmp_path / name).write_text(f"{text}\nedited = 1")
        assert (fingerprint.file_hash(tmp_path / "mine.py") == before) == (name == "unused.py")
