"""Runs the Python examples and the code in the manual. Each checks its own results."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["max_pool", "jax_function", "torch_pooling"])
def test_example(name, request):
    if "torch" in name:
        request.getfixturevalue("torch")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


def test_dask_example():
    subprocess.run([sys.executable, ROOT / "examples" / "dask_rolling.py"], check=True)  # Its workers import __main__.


def extract_code_blocks(page):
    text = (ROOT / "docs" / page).read_text()
    found = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert found
    lines = [text.count("\n", 0, block.start(1)) for block in found]
    return [
        pytest.param(page, "\n" * line + block[1], id=f"{page}:{line}")
        for line, block in zip(lines, found, strict=True)
    ]


@pytest.mark.parametrize(("page", "code"), [*extract_code_blocks("python.md"), *extract_code_blocks("ops.md")])
def test_manual(page, code, request):
    if "import torch" in code:
        request.getfixturevalue("torch")
    exec(compile(code, ROOT / "docs" / page, "exec"), {"__name__": "__main__"})
