"""Compares the plan of each program in golden/ and jax/ with golden/NAME.txt. It needs no GPU and no AVX-512.

A golden file has a section for each target. It shows the kernels, tiles, buffers, stages, loads and stores, and omits
the arithmetic. `./dev update-golden` rewrites the files.
"""

import difflib
import os
import re
import subprocess
from pathlib import Path

import pytest

DIRECTORY = Path(__file__).parent
GOLDEN_DIRECTORY = DIRECTORY / "golden"
COMMAND = os.environ.get("SHAPEJIT_COMMAND", DIRECTORY.parents[1] / "build" / "shapejit")
SHOULD_UPDATE = os.environ.get("SHAPEJIT_UPDATE_GOLDEN") == "1"
PROGRAMS = {path.stem: path for name in ("golden", "jax") for path in sorted((DIRECTORY / name).glob("*.hlo"))}
TARGET_FLAGS = {"avx2": (), "avx512": (), "cuda": ("--arch", "sm_90")}
REGISTER_BITS = {"xmm": 128, "ymm": 256, "zmm": 512}
PARTIAL_MOVE_BITS = {"vmovd": 32, "vmovss": 32, "vmovq": 64, "vmovsd": 64, "vmovlps": 64, "vmovhps": 64}


def emit_stage(program, stage, target):
    # With --no-cache, no tuning record replaces the default schedule.
    command = [COMMAND, "emit", program, "--stage", stage, "--target", target, "--no-cache", *TARGET_FLAGS[target]]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"SHAPEJIT_VERIFY": "1"})
    assert process.returncode == 0, process.stderr
    return process.stdout


def summarize_plan(text):
    """Removes the arithmetic and all node numbers, so that a change to a formula does not change the summary."""
    lines = []
    for line in text.splitlines():
        if load := re.fullmatch(r" {4}%\d+ = \w+ (b\d+\[.*?)( offset by %\d+)?", line):
            lines.append(f"    load {load[1]}" + (" at a computed offset" if load[2] else ""))
        elif store := re.fullmatch(r" {4}(b\d+\[.*) = %\d+", line):
            lines.append(f"    store {store[1]}")
        elif line.startswith("    combine"):
            lines.append(re.sub(r" %\d+| from|, identity.*", "", line))
        elif line and not line.startswith("    "):
            lines.append(line)
    return lines


def get_width(instruction):
    """Returns the bits of the widest vector register, or fewer for a partial move."""
    register_bits = max(REGISTER_BITS[name] for name in re.findall(r"\b([xyz]mm)\d", instruction))
    return PARTIAL_MOVE_BITS.get(instruction.split()[0], register_bits)


def format_widths(instructions):
    return "+".join(map(str, sorted(set(map(get_width, instructions))))) or "none"


def summarize_assembly(text):
    """Describes the vector widths and streaming stores of each kernel, independently of register allocation."""
    lines = []
    for index, kernel in enumerate(re.split(r"^; Kernel .*\n", text, flags=re.MULTILINE)[1:]):
        instructions = re.findall(r"^[0-9a-f]+ +(.*)", kernel, flags=re.MULTILINE)
        arithmetic = [
            i for i in instructions if re.match(r"v(add|sub|mul|div|max|min|cmp\w*|fn?m\w+|cvt\w+2)p[sd] ", i)
        ]
        # Spills are relative to rsp.
        stores = [i for i in instructions if re.match(r"vp?(mask)?mov\w* (\w+ ptr )?\[(?!rsp)", i)]
        streaming_stores = [i for i in stores if i.startswith("vmovnt")]
        lines.append(
            f"; Kernel {index}, vector bits: float arithmetic {format_widths(arithmetic)},"
            f" stores {format_widths(stores)}, streaming stores {format_widths(streaming_stores)}"
        )
    return lines


def summarize_cuda(text):
    """Returns the comment lines that precede each kernel's source."""
    return [
        line for block in re.findall(r"^// Kernel .*\n(?://.*\n)*", text, re.MULTILINE) for line in block.splitlines()
    ]


def describe_program(program):
    sections = []
    targets_by_plan = {}
    for target in TARGET_FLAGS:
        plan = summarize_plan(emit_stage(program, "kernels", target))
        if target == "cuda":
            code = summarize_cuda(emit_stage(program, "cuda", target))
        else:
            code = summarize_assembly(emit_stage(program, "asm", target))
        assert plan and code, f"the summary of {program.name} for {target} is empty"
        first_target = targets_by_plan.setdefault(tuple(plan), target)
        if first_target != target:
            plan = [f"(the plan of {first_target})"]
        sections.append("\n".join([f"== {target}", *plan, *code]) + "\n")
    return "\n".join(sections)


@pytest.mark.parametrize("name", PROGRAMS)
def test_plan_matches_golden_file(name):
    path = GOLDEN_DIRECTORY / f"{name}.txt"
    actual = describe_program(PROGRAMS[name])
    if SHOULD_UPDATE:
        path.write_text(actual)
    expected = path.read_text() if path.exists() else ""
    if actual != expected:
        diff = difflib.unified_diff(expected.splitlines(True), actual.splitlines(True), str(path), "actual")
        pytest.fail(f"{''.join(diff)}\nIf this change is intended, run ./dev update-golden", pytrace=False)


def test_every_golden_file_has_a_program():
    orphans = [path for path in GOLDEN_DIRECTORY.glob("*.txt") if path.stem not in PROGRAMS]
    assert not orphans, "delete these files, or restore their programs"
