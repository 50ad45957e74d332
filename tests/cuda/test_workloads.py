"""Checks the PTX that the real NVRTC generates for the workloads of the GPU benchmark. It needs no GPU.

Architectures are assigned round-robin. SHAPEJIT_EVERY_ARCH=1 compiles each workload for all of them.
"""

import itertools
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

pytest.importorskip("jax")

COMMAND = os.environ.get("SHAPEJIT_COMMAND", "build/shapejit")
WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "bench/gpu/workloads.py"))["make_workloads"]()
ARCHS = ("sm_80", "sm_90", "sm_100", "sm_120")
EVERY_ARCH = os.environ.get("SHAPEJIT_EVERY_ARCH") == "1"
WORKLOADS_AND_ARCHS = list(
    itertools.product(WORKLOADS, ARCHS) if EVERY_ARCH else zip(WORKLOADS, itertools.cycle(ARCHS))
)

# A grid this large does the bulk of a workload's work. Smaller ones take samples, or combine partial results.
LARGE_GRID = 400

# Four pixels are 12 bytes. With sixteen, a warp's stores would no longer be contiguous.
NARROW_LOADS = {"move/image-to-tensor"}
# A broadcast loads one element for each row of its result.
NARROW_LOADS |= {"move/broadcast-channels"}
# The result has rows of an odd length, and the last stage aligns its reads of shared memory instead.
NARROW_STORES = {"window/rolling-max-250"}


def emit_ptx(path, arch):
    process = subprocess.run([COMMAND, "emit", path, "--stage", "ptx", "--arch", arch], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module", autouse=True)
def require_nvrtc():
    info = subprocess.run([COMMAND, "info"], capture_output=True, text=True, check=True).stdout
    if not re.search(r"nvrtc\W+1\d\.\d\d?\n", info):
        pytest.skip("NVRTC is not installed")


@pytest.fixture(scope="module", params=WORKLOADS_AND_ARCHS, ids="-".join)
def compiled(request, tmp_path_factory):
    """The workload's name, and its PTX with the assembler's log."""
    name, arch = request.param
    path = tmp_path_factory.mktemp("workload") / "workload.hlo"
    path.write_text(WORKLOADS[name].generate_hlo())
    ptx = emit_ptx(path, arch)
    assert f".target {arch}" in ptx
    return name, ptx


def test_workload_has_no_spills_and_no_stack_frame(compiled):
    _, ptx = compiled
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", ptx)
    assert frames == [("0", "0", "0")] * ptx.count(".entry")


def test_workload_moves_16_bytes_at_a_time(compiled, request):
    name, ptx = compiled
    if name == "window/dilate-15-u8":
        reason = "four rows of 4 bytes share their taps; 16 bytes of one row take twice the registers"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    kernels = [text.split(".entry kernel_unaligned")[0] for text in ptx.split("// Kernel ")[1:]]
    large = [text for text in kernels if int(re.search(r"(\d+) blocks of", text)[1]) >= LARGE_GRID] or kernels
    vector = r"\.global(\.nc)?\.(v4\.[bfu]32|v2\.[bfu]64)"
    if name not in NARROW_STORES and not name.startswith(("reduce/", "small/sum")):  # Those have few results.
        assert re.search("st" + vector, kernels[-1])
    if name not in NARROW_LOADS:
        assert all(re.search("ld" + vector, text) for text in large)


def test_every_op_and_type_compiles_for_the_oldest_arch(tmp_path):
    unary = "abs acos acosh asin asinh atanh cbrt ceil cosine cosh erf exponential exponential-minus-one floor log "
    unary += "log-plus-one logistic negate round-nearest-even round-nearest-afz rsqrt sign sine sinh sqrt tan tanh"
    binary = "add subtract multiply divide remainder maximum minimum power"
    shifts = " and or xor shift-left shift-right-logical shift-right-arithmetic"
    ops = dict.fromkeys(("f16", "bf16", "f32", "f64"), (unary, binary + " atan2"))
    ops |= dict.fromkeys(("s8", "s16", "s32", "s64"), ("abs negate not popcnt count-leading-zeros", binary + shifts))
    ops |= dict.fromkeys(("u8", "u16", "u32", "u64"), ("not popcnt count-leading-zeros", binary + shifts))
    ops["pred"] = ("not", "and or xor")
    lines = ["x = pred[2] parameter(0)"]
    for number, (dtype, (unary_ops, binary_ops)) in enumerate(ops.items()):
        lines.append(f"p{number} = {dtype}[2] parameter({number + 1})")
        for op in ["convert", *unary_ops.split(), *binary_ops.split()]:
            operands = f"v{len(lines) - 1}" if lines[-1][0] == "v" else f"v{len(lines) - 2}" if number else "x"
            operands += f", p{number}" if op in binary_ops.split() else ""
            lines.append(f"v{len(lines)} = {dtype}[2] {op}({operands})")
    path = tmp_path / "ops.hlo"
    path.write_text("HloModule ops\nENTRY main {\n" + "\n".join(lines[:-1]) + "\nROOT " + lines[-1] + "\n}\n")
    assert ".target sm_75" in emit_ptx(path, "sm_75")
