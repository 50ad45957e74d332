"""Compiles tensor programs into kernels made for their exact shapes, layouts and windows."""

from shapejit import _core, ops
from shapejit._core import Executable, __version__
from shapejit._jit import Jitted, jit
from shapejit.tuning import tune

__all__ = ["Executable", "Jitted", "__version__", "compile", "jit", "ops", "tune"]


def compile(
    hlo_text: str, target: str = "cpu", threads: int | None = None, cache: bool = True, device: int = 0
) -> Executable:
    """Generates the code for a module in HLO text, and returns it as a function of arrays.

    Args:
        hlo_text: The module. For a JAX function, `jax.jit(f).lower(*args).as_text("hlo")`.
        target: "cpu" (the best that this CPU has), "avx512", "avx2", "cuda" or "reference".
        threads: The most CPU threads that one call uses; None for all cores.
        cache: False always generates the code, and keeps none of it.
        device: The GPU's ordinal, for "cuda".

    Raises:
        ValueError: The text or an option is wrong. Messages about the text give its line and column.
        NotImplementedError: The module has an op or a type that shapejit lacks.
        RuntimeError: This machine cannot run the target.
    """
    if not isinstance(hlo_text, str):
        raise TypeError(f"hlo_text must be a str of HLO, but is {type(hlo_text).__name__}")
    return _core.compile(hlo_text, target, threads, cache, device)
