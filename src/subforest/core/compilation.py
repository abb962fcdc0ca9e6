"""How the package compiles with numba, and where it keeps the result.

numba's own cache misses edits to a callee in another file, and processes that save at once can overwrite
each other's entries. So each module gets a folder named for its sources and the processor, under a lock.
"""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from filelock import FileLock
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from subforest.core.fingerprint import source_hash
from subforest.core.python_source import cache_folder

# Division follows IEEE rules instead of raising, which keeps branches out of the loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls. It cannot allocate, so it counts no references."""
    dispatcher = numba.njit(
        function, _nrt=False, forceinline=True, no_cpython_wrapper=True, pipeline_class=_for_step, **_OPTIONS
    )
    compile_ = dispatcher.compile
    dispatcher.compile = lambda signature: compile_(tuple(map(_widened, signature)))
    return dispatcher


def _for_step(typing: Any, target: Any, _: None, *others: Any) -> Compiler:
    return Compiler(typing, target, _StepLibrary(target.codegen(), "step"), *others)


class _StepLibrary(JITCodeLibrary):
    """A step only ever runs as part of a kernel, so it is optimised and made into machine code only there."""

    def add_ir_module(self, module: Any) -> None:
        """Mark the loops as not to be unrolled. Ours are short, so that would slow them and the compiler."""
        rolled = module.add_metadata(["rolled"])  # LLVM wants a loop's mark to start with itself
        rolled.operands = (rolled, module.add_metadata(["llvm.loop.unroll.runtime.disable"]))
        for function in module.functions:
            for block in function.blocks:
                if block.terminator.opname == "br":
                    block.terminator.set_metadata("llvm.loop", rolled)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link to
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                self._shared_module.get_function(function.name).linkage = "linkonce_odr"
            if not function.is_declaration:
                function.linkage = "available_externally"


def _widened(kind: Any) -> Any:
    """Integer arguments are int64, or numba would compile a step again for each width and each constant."""
    kind = numba.types.unliteral(kind)
    return numba.int64 if isinstance(kind, numba.types.Integer) and kind.bitwidth < 64 else kind


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(function, **_OPTIONS)
    folder = _cache_root() / source_hash(function.__module__)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)  # type: ignore[attr-defined]
    try:
        dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = users_folder  # type: ignore[attr-defined]
    dispatcher._cache.load_overload = partial(_load, dispatcher._cache)
    dispatcher.compile = partial(_load_or_compile, dispatcher.compile, folder / "lock")
    return dispatcher


def _load_or_compile(compile_: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """The lock is made anew each time, since one from before a fork is of no use after it."""
    with global_compiler_lock, FileLock(lock), event.install_listener("numba:compile", _Notice()):
        return compile_(signature)


def _load(cache: Any, signature: Any, context: Any) -> Any:
    """numba would first import all that it can compile, in 0.4 s. Machine code needs only its runtime."""
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


class _Notice(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _say_compiling()

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _say_compiling() -> None:
    print("subforest: compiling for this processor; this happens once, in under 30 s.", file=sys.stderr)


@cache
def _cache_root() -> Path:
    config: Any = numba.config
    processor = (
        config.CPU_NAME or llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES,
        numba.__version__,
    )
    root = Path(config.CACHE_DIR or cache_folder())
    root /= hashlib.sha256(repr(processor).encode()).hexdigest()[:16]
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        root = Path(tempfile.mkdtemp(prefix=f"subforest-{os.getpid()}-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
