"""Runs `shapejit cache`, and checks the cache end to end through `shapejit run`."""

import json
import os
import pty
import re
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from test_command import COMMAND, shapejit

POOL = """HloModule pool
combine {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] maximum(a, b)
}
ENTRY main {
  x = f32[12,40]{1,0} parameter(0)
  init = f32[] constant(0)
  ROOT y = f32[6,20]{1,0} reduce-window(x, init), window={size=2x2 stride=2x2}, to_apply=combine
}"""
NEGATE = "HloModule m\nENTRY e {{\n x = s32[{0}] parameter(0)\n ROOT y = s32[{0}] negate(x)\n}}"
SIMULATOR = COMMAND.parent / "cuda-sim"


@pytest.fixture(autouse=True)
def use_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SHAPEJIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SHAPEJIT_CACHE_DIR", "cache")
    Path("pool.hlo").write_text(POOL)
    Path("negate.hlo").write_text(NEGATE.format(100))


@pytest.fixture(params=["cpu", "cuda"])
def target(request, monkeypatch):
    if request.param == "cuda":
        if not (SIMULATOR / "libcuda.so.1").exists():
            pytest.skip("the GPU simulator is not built")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(SIMULATOR))
    return ("--target", request.param)


def run(module, *arguments, **options):
    """Checks the results against the reference, and returns how many kernels were compiled."""
    process = shapejit("run", module, "--check", "--stats", *arguments, **options)
    return int(re.search(r"compiled=(\d+)", process.stderr)[1])


def cache(*arguments, status=0):
    return json.loads(shapejit("cache", *arguments, "--json", status=status).stdout)


def list_entry_files():
    return sorted(Path("cache/kernels").glob("*.kernel"))


def test_a_second_process_compiles_nothing(target):
    assert run("pool.hlo", *target) > 0
    assert run("pool.hlo", *target) == 0


def test_names_and_the_install_path_are_not_in_the_key():
    run("pool.hlo")
    Path("other.hlo").write_text(re.sub(r"\b(pool|combine|main|a|b|c|x|y|init)\b", r"\1_2", POOL))
    moved = shutil.copy(COMMAND, "moved")
    process = subprocess.run([f"./{moved}", "run", "other.hlo", "--stats"], capture_output=True, text=True, check=True)
    assert "compiled=0" in process.stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[12,40]", "[12,41]"),
        ("40]{1,0}", "40]{0,1}"),
        ("20]{1,0}", "20]{0,1}"),
        ("size=2x2", "size=2x1"),
        ("f32", "bf16"),
        ("maximum", "minimum"),
    ],
)
def test_changing_one_part_of_the_problem_misses(old, new, target):
    run("pool.hlo", *target)
    Path("other.hlo").write_text(POOL.replace(old, new))
    assert run("other.hlo", *target) > 0


def test_another_target_misses_and_the_log_says_why(monkeypatch):
    cache("warm", "negate.hlo", "--target", "avx512")
    monkeypatch.setenv("SHAPEJIT_LOG", "debug")
    log = shapejit("cache", "warm", "negate.hlo", "--target", "avx2").stderr
    assert re.search(r"miss .* has no entry .*'target avx512.*' instead of 'target avx2", log)


def test_sixteen_processes_share_a_cold_directory():
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(run, ["pool.hlo"] * 16)) > 0
    assert run("pool.hlo") == 0
    assert cache("verify")["damaged"] == []


def test_verify_finds_corruption_and_a_run_repairs_it(target):
    run("negate.hlo", *target)
    (entry,) = list_entry_files()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [corruption["path"] for corruption in cache("verify", status=1)["damaged"]] == [str(entry.absolute())]
    assert run("negate.hlo", *target) == 1
    assert cache("verify")["sound"] == 1


def test_a_failing_write_warns_a_run_and_fails_a_warm():
    def forbid_file_growth():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    assert shapejit("run", "pool.hlo", "--check", preexec_fn=forbid_file_growth).stderr.count("warning") == 1
    assert "could not store" in shapejit("cache", "warm", "pool.hlo", status=1, preexec_fn=forbid_file_growth).stderr


def test_a_world_writable_directory_is_not_used():
    run("pool.hlo")
    Path("cache").chmod(0o777)
    assert run("pool.hlo") > 0
    assert "other users can write" in shapejit("cache", "verify", status=1).stderr


def test_a_warm_bundle_runs_with_compiles_forbidden(target, monkeypatch):
    warmed = cache("warm", "pool.hlo", "negate.hlo", *target)
    assert warmed["modules"] == 2
    assert cache("export", "kernels.tar.gz")["entries"] == warmed["compiled"]
    monkeypatch.setenv("SHAPEJIT_CACHE_DIR", "elsewhere")
    monkeypatch.setenv("SHAPEJIT_CACHE_FORBID_COMPILE", "1")
    assert "forbidden" in shapejit("run", "pool.hlo", *target, status=1).stderr
    assert cache("import", "kernels.tar.gz")["entries"] == warmed["compiled"]
    assert run("pool.hlo", *target) == run("negate.hlo", *target) == 0
    assert "forbidden" in shapejit("run", "pool.hlo", "--no-cache", *target, status=1).stderr


def test_warm_needs_no_gpu():
    if "not found" in re.search(r"nvrtc.*", shapejit("info").stdout)[0]:
        pytest.skip("this machine has no NVRTC")
    assert cache("warm", "negate.hlo", "--target", "cuda", "--arch", "sm_100")["compiled"] == 1
    (entry,) = cache("list", "--target", "sm_100")
    assert "NVRTC" in entry["producer"]
    assert "SJ_KERNEL(" in cache("show", entry["id"])["listing"]


def test_warm_continues_after_a_bad_module():
    Path("bad.hlo").write_text("HloModule m\nENTRY e {")
    result = cache("warm", "bad.hlo", "negate.hlo", "missing.hlo", status=1)
    assert result["compiled"] == 1
    assert result["errors"][0].startswith("bad.hlo:2:")
    assert "missing.hlo" in result["errors"][1]


def test_warm_fails_when_its_kernels_do_not_fit(monkeypatch):
    monkeypatch.setenv("SHAPEJIT_CACHE_MAX_ENTRIES", "1")
    assert "limits" in shapejit("cache", "warm", "pool.hlo", "negate.hlo", status=1).stderr


def test_warm_draws_progress_only_on_a_terminal():
    assert shapejit("cache", "warm", "pool.hlo").stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([COMMAND, "cache", "warm", "pool.hlo", "negate.hlo"], stderr=terminal, check=True, timeout=60)
    shown = b""
    os.write(terminal, b"end")
    while not shown.endswith(b"end"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"#] 2/2" in shown


def test_list_and_show():
    cache("warm", "pool.hlo", "negate.hlo", "--target", "avx2")
    assert cache("list", "--target", "sm_90") == []
    (entry,) = cache("list", "--shape", "f32[12,40]")
    assert "window" in entry["op"]
    assert "2x2" in entry["window"]
    header, row = shapejit("cache", "list", "--shape", "f32[12,40]").stdout.splitlines()
    assert header.split() == ["ID", "OP", "SHAPE", "LAYOUT", "WINDOW", "TARGET", "SIZE", "LAST", "USE"]
    shown = shapejit("cache", "show", row.split()[0]).stdout
    assert re.search(r"^target avx2.*^generator .*^schedule.*vmaxps.*  ret$", shown, re.DOTALL | re.MULTILINE)


def test_prune_and_clear():
    for size in (10, 20, 30, 40):
        Path(f"{size}.hlo").write_text(NEGATE.format(size))
    cache("warm", "10.hlo", "20.hlo", "30.hlo", "40.hlo")
    stats = cache("stats")
    assert (stats["entries"], stats["bytes"]) == (4, sum(entry.stat().st_size for entry in list_entry_files()))
    assert cache("prune")["removed"]["entries"] == 0
    os.utime(list_entry_files()[0], (0, 0))
    kept = cache("prune", "--max-age", "30d")["kept"]
    assert kept["entries"] == 3
    assert cache("prune", "--max-size", str(kept["bytes"] - 1))["kept"]["entries"] == 2
    assert cache("clear")["removed"]["entries"] == 2
    assert list_entry_files() == []


@pytest.mark.parametrize("command", ["list", "stats", "verify", "prune", "clear"])
def test_a_missing_directory_is_an_empty_cache(command):
    assert shapejit("cache", command).stdout
    assert cache(command) is not None
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    "arguments",
    ["", "show", "warm", "prune --max-size lots", "prune --max-age 3", "prune --max-age -3d", "prune --max-entries -1"],
)
def test_wrong_usage(arguments):
    assert shapejit("cache", *arguments.split(), status=2).stderr


def test_bad_input_names_the_cause():
    assert "no entry" in shapejit("cache", "show", "abc", status=1).stderr
    assert "not a shapejit bundle" in shapejit("cache", "import", "pool.hlo", status=1).stderr
