"""Runs the built command on files that NumPy writes."""

import io
import json
import os
import re
import resource
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = Path(os.environ.get("SHAPEJIT_COMMAND", ROOT / "build" / "shapejit")).absolute()
REFERENCE = ("--target", "reference")
TYPES = {
    "pred": np.bool_,
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
}
TWO_RESULTS = """HloModule m
ENTRY e {
  x = f32[2,3] parameter(0)
  y = f32[2,3] parameter(1)
  sum = f32[2,3]{0,1} add(x, y)
  less = pred[2,3] compare(x, y), direction=LT
  ROOT both = (f32[2,3]{0,1}, pred[2,3]) tuple(sum, less)
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def use_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.hlo").write_text(TWO_RESULTS)
    np.save("x.npy", X)
    np.save("y.npy", X[::-1])


def shapejit(*arguments, status=0, **options):
    process = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=60, **options)
    assert process.returncode == status, process.stderr
    return process


def make_limit_setter(kind, limit):
    return lambda: resource.setrlimit(kind, (limit, limit))


def write_copy_module(shape):
    Path("copy.hlo").write_text(f"HloModule m\nENTRY e {{\n x = {shape} parameter(0)\n ROOT y = {shape} copy(x)\n}}")


def round_trip(array, type_name, version=None):
    write_copy_module(f"{type_name}[{','.join(map(str, array.shape))}]")
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    shapejit("run", "copy.hlo", *REFERENCE, "--input", "in.npy", "--output", "out.npy")
    return np.load("out.npy")


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (2, 3, 4)])
def test_every_type_and_rank_round_trips(type_name, shape):
    array = np.random.default_rng(0).integers(0, 100, shape).astype(TYPES[type_name])
    result = round_trip(np.asarray(array), type_name)
    assert result.dtype == ("V2" if type_name == "bf16" else array.dtype)
    np.testing.assert_array_equal(result.view(array.dtype), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_reads_every_format_order_and_byte_order(version, order, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    np.testing.assert_array_equal(round_trip(array, "f64", version), array)


@pytest.mark.parametrize("descr", ["'f4'", "'=f4'", "'<f'", "'float32'", "u'<f4'"])
def test_reads_the_headers_that_numpy_reads(descr):
    header = f"{{u'descr': {descr}, 'fortran_order': False, 'shape': (2L, 3L)}}\n".encode()
    Path("in.npy").write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + X.tobytes())
    write_copy_module("f32[2,3]")
    shapejit("run", "copy.hlo", *REFERENCE, "--input", "in.npy", "--output", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), X, strict=True)


def test_results_are_logical_and_in_order():
    shapejit("run", "m.hlo", *REFERENCE, "-i", "x.npy", "-i", "y.npy", "-o", "sum.npy", "-o", "less.npy")
    np.testing.assert_array_equal(np.load("sum.npy"), X + X[::-1], strict=True)
    np.testing.assert_array_equal(np.load("less.npy"), X[::-1] > X, strict=True)


def test_prints_results_without_output():
    printed = shapejit("run", *REFERENCE, "-i", "x.npy", "-i", "y.npy", "m.hlo").stdout
    assert re.search(r"f32\[2,3\].*3, +5, +7.*pred\[2,3\].*true", printed, re.DOTALL)


def test_random_inputs_are_seeded():
    assert shapejit("run", "m.hlo", *REFERENCE).stdout == shapejit("run", "m.hlo", *REFERENCE).stdout


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_check_and_stats(target):
    messages = shapejit("run", ROOT / "examples/rolling_mean.hlo", "--target", target, "--check", "--stats").stderr
    assert re.search(r"^kernels=\d+ compiled=\d+ loaded=\d+ compile_us=\d+$", messages, re.MULTILINE)
    assert "check passed" in messages


def serialize_array(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


BAD_FILES = {
    "the file holds f32[3,2], but the module expects f32[2,3]": serialize_array(X.T),
    "the file holds f64[2,3], but the module expects f32[2,3]": serialize_array(X.astype(np.float64)),
    "the file holds f32[9999999999]": serialize_array(X).replace(b"(2, 3), }       ", b"(9999999999,), }"),
    "'<c8' is not supported": serialize_array(X.astype(np.complex64)),
    "structured": serialize_array(np.zeros(2, [("a", "f4")])),
    "ends after 20 of its array's 24 bytes": serialize_array(X)[:-4],
    "ends inside its .npy header": serialize_array(X)[:40],
    "malformed": serialize_array(X).replace(b"False", b"Maybe"),
    "format 9": serialize_array(X).replace(b"NUMPY\1", b"NUMPY\11"),
    ".npz archive": b"PK\3\4 and so on",
    "not in .npy format": b"",
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_input_names_the_file_the_parameter_and_the_cause(cause):
    Path("bad.npy").write_bytes(BAD_FILES[cause])
    message = shapejit("run", "m.hlo", *REFERENCE, "-i", "x.npy", "-i", "bad.npy", status=1).stderr
    assert message.startswith("bad.npy: parameter 1: ")
    assert cause in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-i", "x.npy"], "got 1 --input, but the module takes 2"),
        (["-i", "x.npy", "-i", "absent.npy"], "absent.npy: parameter 1: No such file"),
        (["-i", "x.npy", "-i", "."], "Is a directory"),
        (["-o", "x.npy"], "got 1 --output, but the module returns 2"),
        (["-o", "x.npy", "-o", "./x.npy"], "already reads or writes"),
        (["-o", "x.npy", "-o", "m.hlo"], "m.hlo: this command already reads"),
        (["-o", "x.npy", "-o", "."], "cannot write .: Is a directory"),
        (["-o", "x.npy", "-o", "absent/b.npy"], "cannot write absent/b.npy: No such file"),
    ],
)
def test_a_failed_run_changes_no_file(arguments, cause):
    assert cause in shapejit("run", "m.hlo", *REFERENCE, *arguments, status=1).stderr
    assert sorted(os.listdir()) == ["m.hlo", "x.npy", "y.npy"]
    np.testing.assert_array_equal(np.load("x.npy"), X)


def test_a_write_that_fails_midway_leaves_nothing():
    write_copy_module("f32[10000]")
    shapejit(
        "run",
        "copy.hlo",
        *REFERENCE,
        "-o",
        "out.npy",
        status=1,
        preexec_fn=make_limit_setter(resource.RLIMIT_FSIZE, 1000),
    )
    assert sorted(os.listdir()) == ["copy.hlo", "m.hlo", "x.npy", "y.npy"]


def test_an_output_keeps_its_permissions_and_may_have_the_longest_name():
    Path("x.npy").chmod(0o660)
    shapejit("run", "m.hlo", *REFERENCE, "-o", "x.npy", "-o", "n" * 255)
    assert Path("x.npy").stat().st_mode & 0o777 == 0o660
    assert np.load("n" * 255).shape == (2, 3)


def test_there_may_be_more_outputs_than_descriptors():
    count = 50
    shapes, operands = ", ".join(["f32[]"] * count), ", ".join(["x"] * count)
    Path("m.hlo").write_text(f"ENTRY e {{ x = f32[] constant(7) t = ({shapes}) tuple({operands}) }}")
    outputs = [f"--output={i}.npy" for i in range(count)]
    shapejit("run", "m.hlo", *REFERENCE, *outputs, preexec_fn=make_limit_setter(resource.RLIMIT_NOFILE, 20))
    assert all(np.load(f"{i}.npy") == 7 for i in range(count))


def test_a_text_over_the_limit_is_rejected_unread():
    os.truncate("m.hlo", 2**30 + 1)
    message = shapejit("run", "m.hlo", status=1, preexec_fn=make_limit_setter(resource.RLIMIT_AS, 2**28)).stderr
    assert message == "m.hlo:1:1: the text is longer than the limit of 1073741824 bytes\n"


def test_a_result_too_large_for_memory_is_named():
    Path("m.hlo").write_text("ENTRY e { y = f32[1000000000] iota(), iota_dimension=0 }")
    message = shapejit(
        "run", "m.hlo", "--no-cache", status=1, preexec_fn=make_limit_setter(resource.RLIMIT_AS, 2**31)
    ).stderr
    assert message == "out of memory: f32[1000000000] takes 4000000000 bytes\n"


def test_writes_through_links_and_into_pipes():
    Path("link.npy").symlink_to("x.npy")
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        shapejit("run", "m.hlo", *REFERENCE, "-i", "y.npy", "-i", "y.npy", "-o", "link.npy", "-o", "pipe")
        assert not np.load(io.BytesIO(pipe.read())).any()
    np.testing.assert_array_equal(np.load("x.npy"), 2 * X[::-1])


def test_a_module_error_has_a_source_location():
    Path("m.hlo").write_text(TWO_RESULTS.replace("add(x, y)", "add(x, z)"))
    assert re.match(r"m\.hlo:5:\d+: .*z", shapejit("run", "m.hlo", status=1).stderr)


@pytest.mark.parametrize(
    "arguments",
    ["", "fly", "run", "run m.hlo --target arm", "run m.hlo --threads 0", "emit m.hlo", "emit m.hlo --stage llvm"],
)
def test_wrong_usage_exits_with_2(arguments):
    assert shapejit(*arguments.split(), status=2).stderr


def test_emitted_hlo_is_a_fixed_point():
    first = shapejit("emit", "m.hlo", "--stage", "hlo").stdout
    Path("again.hlo").write_text(first)
    assert "compare(" in first
    assert shapejit("emit", "again.hlo", "--stage", "hlo").stdout == first


def test_bench_reports_consistent_figures():
    report = json.loads(shapejit("bench", "m.hlo", *REFERENCE, "--json").stdout)
    assert (report["target"], report["bytes"]) == ("reference", 3 * 24 + 6)
    assert report["gb_per_s"] == pytest.approx(report["bytes"] / report["run_us"] / 1e3, rel=0.01)
    assert report["share_of_copy"] == pytest.approx(report["gb_per_s"] / report["copy_gb_per_s"], rel=0.01)


def test_version_is_that_of_the_python_package():
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    assert shapejit("--version").stdout == f"shapejit {version}\n"


def test_info_names_each_fact():
    names = {line.split()[0] for line in shapejit("info").stdout.splitlines()}
    assert names >= {"version", "isa", "threads", "gpu", "nvrtc", "cache"}
