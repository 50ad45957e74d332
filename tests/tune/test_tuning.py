"""The tuner through its command and from Python. No test depends on which schedule is the fastest."""

import importlib.util
import json
import math
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from shapejit import tuning

ROOT = Path(__file__).parents[2]
COMMAND = Path(os.environ.get("SHAPEJIT_COMMAND", ROOT / "build" / "shapejit")).absolute()
TRANSPOSE = """HloModule m
ENTRY e {
  x = f32[96,160] parameter(0)
  ROOT y = f32[160,96] transpose(x), dimensions={1,0}
}"""
FAILURES = ["correctness", "compile", "runtime", "timeout"]


@pytest.fixture(autouse=True)
def use_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.hlo").write_text(TRANSPOSE)
    # As another tuner would write it: convex with its minimum at a=3 b=2, and one failure of each kind.
    results = [make_t4_result(a, b, "correct", 1 + abs(a - 3) + abs(b - 2)) for a in range(5) for b in range(4)]
    results += [make_t4_result(5, b, failure, failure) for b, failure in enumerate(FAILURES)]
    Path("convex.json").write_text(json.dumps({"schema_version": "1.0.0", "results": results}))


def make_t4_result(a, b, outcome, milliseconds):
    return {
        "configuration": {"a": a, "b": b},
        "times": {},
        "invalidity": outcome,
        "correctness": int(outcome == "correct"),
        "measurements": [{"name": "time", "value": milliseconds, "unit": "ms"}],
    }


def run(*command, **options):
    environment = os.environ | {"SHAPEJIT_CACHE_DIR": str(Path("cache").absolute())}
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)


def tune(*arguments):
    process = run(COMMAND, "tune", *arguments)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_the_command_records_resumes_and_reports():
    first = tune("m.hlo", "--evaluations", "3", "--no-early-stop")
    assert re.search(r"^default .* 1\.00x .*\nbest ", first, re.MULTILINE)
    assert "Evaluations: 3 (0 resumed, 0 failed)" in first
    record = json.loads(Path(re.search(r"Recorded in (.*)", first)[1]).read_text())
    assert record["signature"].startswith("(f32[96,160]")

    more = ("m.hlo", "--evaluations", "5", "--no-early-stop")
    assert "Evaluations: 5 (2 resumed" in tune(*more, "--results", "r.json", "--report", "r.html")
    assert "Evaluations: 5 (0 resumed" in tune(*more, "--fresh")
    assert "Convergence" in Path("r.html").read_text()
    assert "Evaluations: 5 " in tune("--replay", "r.json", "--no-early-stop")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "A module or --replay"),
        (["m.hlo", "--strategy", "best"], 2, "exhaustive"),
        (["m.hlo", "--knob", "unroll=two"], 2, "NAME=1,2,4"),
        (["--replay", "convex.json", "--cold"], 2, "--cold"),
        (["m.hlo", "--knob", "speed"], 1, "no knob 'speed'"),
        (["m.hlo", "--results", "m.hlo"], 1, "already reads or writes"),
        (["m.hlo", "--report", "absent/r.html"], 1, "cannot write absent/r.html: No such file"),
        (["--replay", "m.hlo"], 1, "m.hlo: not T4 results"),
    ],
)
def test_the_command_rejects_bad_arguments(arguments, status, message):
    process = run(COMMAND, "tune", *arguments)
    assert (process.returncode, Path("m.hlo").read_text()) == (status, TRANSPOSE)
    assert message in process.stderr


def test_results_follow_kernel_tuners_schema():
    jsonschema = pytest.importorskip("jsonschema")
    package = importlib.util.find_spec("kernel_tuner")  # Only its data is read, so it needs none of its dependencies.
    if package is None:
        pytest.skip("kernel_tuner is not installed")
    schema = json.loads(Path(package.origin).with_name("schema").joinpath("T4/1.0.0/results-schema.json").read_text())
    tune("m.hlo", "--evaluations", "3", "--no-early-stop", "--results", "measured.json")
    tune("--replay", "convex.json", "--results", "failures.json")
    for name, outcomes in (("measured.json", {"correct"}), ("failures.json", {"correct", *FAILURES} - {"timeout"})):
        written = json.loads(Path(name).read_text())
        jsonschema.validate(written, schema)
        assert {result["invalidity"] for result in written["results"]} == outcomes


def test_results_have_what_ktt_reads_and_keep_every_outcome():
    def propose_failures(search):
        yield from ({"a": 5, "b": b} for b in range(4))

    recording = json.loads(Path("convex.json").read_text())
    del recording["results"][1]  # Proposing a=0 b=1 then violates the constraints.
    Path("convex.json").write_text(json.dumps(recording))
    tuning.replay("convex.json", strategy=lambda search: [*propose_failures(search), {"b": 1}]).save("failures.json")
    assert [trial.outcome for trial in tuning.load("failures.json").trials] == ["correct", *FAILURES, "constraints"]
    tuning.tune(TRANSPOSE, cache=False, evaluations=2).save("measured.json")
    for name in ("failures.json", "measured.json"):
        written = json.loads(Path(name).read_text())
        assert all(isinstance(written["metadata"][key], str) for key in ("compute_api", "platform", "timestamp"))
        for result in written["results"]:
            assert result["timestamp"] == written["metadata"]["timestamp"]
            assert result["times"]["runtimes"]
            assert {"compilation_time", "framework", "validation"} <= result["times"].keys()
            assert result["invalidity"] in {"correct", "correctness", "compile", "runtime"}
            assert [measurement["name"] for measurement in result["measurements"]] == ["time"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", written["metadata"]["timestamp"])


def test_an_unwritable_journal_only_warns():
    Path("cache").mkdir(mode=0o700)
    Path("cache/tuning").mkdir(mode=0o700)
    Path("cache/tuning/searches").touch()
    process = run(COMMAND, "tune", "m.hlo", "--evaluations", "3", "--no-early-stop")
    assert (process.returncode, process.stderr.count("cannot be resumed")) == (0, 1)
    assert "Recorded in" in process.stdout


def test_a_full_disk_does_not_lose_the_result():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    arguments = ("m.hlo", "--evaluations", "3", "--no-early-stop", "--results", "/dev/stdout")
    process = run(COMMAND, "tune", *arguments, preexec_fn=limit_file_size)
    assert (process.returncode, process.stderr.count("cannot be resumed")) == (1, 1)
    assert "the tuning record was not stored" in process.stderr
    assert re.search(r'Evaluations: 3 .*"schema_version"', process.stdout, re.DOTALL)


@pytest.mark.parametrize("method_name", ["save", "save_report"])
def test_a_failed_save_raises_and_keeps_the_previous_file(method_name):
    save = getattr(tuning.load("convex.json"), method_name)
    with pytest.raises(FileNotFoundError, match="absent/r"):
        save("absent/r")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            save(Path("m.hlo"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("m.hlo").read_text() == TRANSPOSE
    assert sorted(os.listdir()) == ["convex.json", "m.hlo"]


def test_a_python_strategy_receives_each_time():
    received_seconds = []

    def sweep_a(search):
        assert search.space.default == {"a": 0, "b": 0}
        for a in search.space.knobs["a"]:
            received_seconds.append((yield {"a": a}))
        assert len(search.trials) == 6

    result = tuning.replay("convex.json", strategy=sweep_a)
    assert received_seconds == pytest.approx([6e-3, 5e-3, 4e-3, 3e-3, 4e-3, math.inf])
    assert (result.schedule, result.speedup) == ("a=3", pytest.approx(2))
    assert result.stopped_because == "the strategy ended"


@pytest.mark.parametrize(
    ("strategy", "error", "message"),
    [
        (lambda search: [{"a": 9}], ValueError, "a=9"),
        (lambda search: [{"c": 0}], ValueError, "c=0"),
        (lambda search: [3], TypeError, "dicts of knobs"),
        (lambda search: 1 / 0, ZeroDivisionError, "division"),
        ("best", ValueError, "unknown strategy 'best'"),
        (3, TypeError, "or a function"),
    ],
)
def test_a_bad_strategy_raises(strategy, error, message):
    with pytest.raises(error, match=message):
        tuning.replay("convex.json", strategy=strategy)


def test_python_searches_the_named_knobs_and_saves_every_trial():
    knobs = {"unroll": [1, 2], "transpose_rows": [8]}
    result = tuning.tune(TRANSPOSE, cache=False, strategy="exhaustive", knobs=knobs, evaluations=99, early_stop=False)
    assert result.space.knobs == {"unroll": (0, 1, 2), "transpose_rows": (0, 8)}
    assert [trial.outcome for trial in result.trials] == ["correct"] * 6
    assert result.record_path == ""
    result.save("r.json")
    assert [trial.config for trial in tuning.load("r.json").trials] == [trial.config for trial in result.trials]


def test_a_killed_search_resumes_in_another_process():
    script = """import os, shapejit
shapejit.tune(open("m.hlo").read(), evaluations=9, early_stop=False, progress=lambda _, n, __: n < 4 or os._exit(7))"""
    assert run(sys.executable, "-c", script).returncode == 7
    assert "Evaluations: 5 (3 resumed" in tune("m.hlo", "--evaluations", "5", "--no-early-stop")


def test_the_manuals_python_runs():
    page = (ROOT / "docs" / "tuning.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert blocks
    Path("examples").symlink_to(ROOT / "examples")
    process = run(sys.executable, "-c", "".join(blocks))
    assert process.returncode == 0, process.stderr
