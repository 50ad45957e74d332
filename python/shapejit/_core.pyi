from typing import Any, final

import numpy as np

__version__: str

@final
class Executable:
    # Returns an array, or a tuple of them: only the module knows which.
    def __call__(self, *inputs: Any, out: Any = None) -> Any: ...
    @property
    def target(self) -> str: ...
    @property
    def parameters(self) -> list[tuple[tuple[int, ...], np.dtype[Any]]]: ...
    @property
    def results(self) -> list[tuple[tuple[int, ...], np.dtype[Any]]]: ...
    @property
    def stats(self) -> dict[str, int]: ...

def compile(
    hlo_text: str, target: str, threads: int | None, cache: bool, device: int, row_major: bool = False
) -> Executable: ...

# The shape, the dtype, and the GPU's ordinal or -1.
def describe(array: Any) -> tuple[tuple[int, ...], np.dtype[Any], int]: ...
