"""The benchmark's figures mean something only if each baseline does the work that the HLO does."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import shapejit

BENCH = Path(__file__).parents[2] / "bench"


def run(script, *arguments):
    return subprocess.run(
        [sys.executable, BENCH / script, *arguments], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("baseline", ["numpy", "torch"])
def test_baselines_compute_what_the_hlo_does(baseline, monkeypatch):
    pytest.importorskip(baseline)
    monkeypatch.syspath_prepend(BENCH / "cpu")
    from baselines import make_baseline_call
    from generators import ProblemKey
    from timing import make_inputs

    compared = 0
    for index in range(320):
        problem = ProblemKey(0, index).generate()
        executable = shapejit.compile(problem.hlo, cache=False)
        dims, dtype = executable.parameters[0]
        # The baselines sum 16-bit floats too roughly to compare.
        if baseline in problem.baselines and np.prod(dims) < 50_000 and dtype.itemsize != 2:
            inputs = make_inputs(executable.parameters)
            results = executable(*inputs)
            expected = results[0] if isinstance(results, tuple) else results
            actual = make_baseline_call(baseline, problem, inputs)()
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3, err_msg=problem.description)
            compared += 1
    assert compared > 30


def test_sweep_writes_a_row_for_each_match(tmp_path):
    run("cpu/main.py", "--count", "16", "--match", "^move", "--json", tmp_path / "rows.json")
    assert [row["name"] for row in json.loads((tmp_path / "rows.json").read_text())] == ["move-005", "move-013"]


def test_report_takes_the_median_against_the_best_baseline(tmp_path):
    paths = [tmp_path / f"{name}.json" for name in "abc"]
    for path, own in zip(paths, [1, 2, 8], strict=True):
        path.write_text(json.dumps({"scan/long": {"seconds": {"shapejit": own, "floor": 0.5, "xla": 9, "torch": 4}}}))
    report = run("baseline_report.py", *paths, "--svg", tmp_path / "chart.svg")
    assert "| scan | 1 | 4.00x | 2.00x | 0.50x | 4.00x |" in report
    assert "| scan/long | 2.00x | PyTorch | 4.00x |" in report
    assert "2.00x PyTorch" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
