"""Runs the GPU tests, also under compute-sanitizer, then the benchmark, and prints one table within ten minutes.

It runs from inside the bundle that bundle.sh makes.
"""

import argparse
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
TOTAL_SECONDS = 570
TEST_SECONDS = 200
GRACE_SECONDS = 30  # For the benchmark to start, finish its last workload and print.
SHARD_COUNT = 4


@dataclass
class Step:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    skip_reason: str = ""


@dataclass
class StepResult:
    name: str
    status: str
    seconds: float = 0
    output: str = ""


def list_steps(simulate: bool) -> list[Step]:
    def make_test_command(program: str, pattern: str) -> list[str]:
        return [str(BUNDLE / "bin" / program), "--gtest_brief=1", f"--gtest_filter={pattern}"]

    steps = []
    for tool in ("memcheck", "racecheck", "synccheck"):
        # Some tests provoke errors of the driver on purpose. A million steps of one thread would take too long.
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        reason = "it needs a real GPU" if simulate else "" if shutil.which(sanitizer[0]) else "it is not on the PATH"
        pattern = "-*OneThread*" if tool == "memcheck" else "SkeletonTest.*"
        steps.append(Step(f"compute-sanitizer {tool}", sanitizer + make_test_command("cuda_test", pattern), {}, reason))
    cases = BUNDLE / "conformance"
    command = [sys.executable, str(cases / "check.py"), str(BUNDLE / "bin/shapejit"), "edge", "jax", "reports"]
    command += ["--target", "cuda"]
    command += ["--match", "^(?!long_|huge_)"] if simulate else []
    steps.append(Step("conformance", command, {}, "" if cases.is_dir() else "the bundle has no cases"))
    steps.append(Step("runtime and skeletons", make_test_command("cuda_test", "*")))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(BUNDLE / "test_frameworks.py")]
    reason = "it needs a real GPU" if simulate else "" if importlib.util.find_spec("pytest") else "it needs pytest"
    steps.append(Step("frameworks", command, {}, reason))
    for program in ("codegen", "xla"):
        for shard in range(SHARD_COUNT):
            shard_environment = {"GTEST_TOTAL_SHARDS": str(SHARD_COUNT), "GTEST_SHARD_INDEX": str(shard)}
            steps.append(
                Step(
                    f"{program} {shard + 1}/{SHARD_COUNT}",
                    make_test_command(f"{program}_test", "*cuda*"),
                    shard_environment,
                )
            )
    return steps


def run_step(step: Step, deadline: float) -> StepResult:
    if step.skip_reason:
        return StepResult(step.name, f"skipped: {step.skip_reason}")
    start = time.time()
    with subprocess.Popen(
        step.command,
        env=os.environ | step.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=max(deadline - start, 1))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # With its workers.
            return StepResult(step.name, "FAILED: timed out", time.time() - start, process.communicate()[0])
    counts = re.findall(r"\[ +(PASSED|SKIPPED) +\] (\d+) test", output)
    summary = "".join(f", {count} {category.lower()}" for category, count in counts)
    summary += "".join(f", {text}" for text in re.findall(r"\d+ passed, \d+ failed", output))
    summary += "".join(f", {text}" for text in re.findall(r"^(\d+ (?:passed|failed|skipped).*) in \d", output, re.M))
    if step.command[0] == "compute-sanitizer" and "Device not supported" in output:
        status = "skipped: it does not support this machine"
    else:
        status = ("ok" if process.returncode == 0 else "FAILED") + summary
    return StepResult(step.name, status, time.time() - start, output)


def describe_machine() -> str:
    info = subprocess.run([BUNDLE / "bin/shapejit", "info"], capture_output=True, text=True, check=True).stdout
    wheels = importlib.util.find_spec("nvidia") if "not found" in info and "SHAPEJIT_NVRTC" not in os.environ else None
    for directory in (wheels and wheels.submodule_search_locations) or []:
        for library in Path(directory).glob("*/lib/libnvrtc.so.13"):  # PyTorch brings one.
            os.environ["SHAPEJIT_NVRTC"] = str(library)
            return describe_machine()
    return info


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse", dest="simulate", action="store_true", help="on the simulator, which must be on LD_LIBRARY_PATH"
    )
    parser.add_argument("--match", default="", help="benchmark only the workloads whose name matches this pattern")
    options = parser.parse_args()
    (extension,) = (BUNDLE / "python/shapejit").glob("_core.*.so")
    if extension.name != "_core" + sysconfig.get_config_var("EXT_SUFFIX"):
        parser.exit(1, f"The bundle's {extension.name} does not load in Python {sys.version.split()[0]}.\n")
    start, timeout_scale = time.time(), 10 if options.simulate else 1
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(BUNDLE / "python"), os.environ.get("PYTHONPATH")]))
    info = describe_machine()
    print(f"Built from {(BUNDLE / 'REVISION').read_text()}{info}", flush=True)
    if "gpu 0" not in info or ("Simulated" in info) != options.simulate:
        parser.exit(1, "This needs a real GPU, or else --rehearse with the simulator on LD_LIBRARY_PATH.\n")

    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        os.environ["SHAPEJIT_CACHE_DIR"] = cache
        results = list(
            pool.map(lambda step: run_step(step, start + TEST_SECONDS * timeout_scale), list_steps(options.simulate))
        )
        deadline = start + TOTAL_SECONDS * timeout_scale
        command = [sys.executable, str(BUNDLE / "benchmark.py"), "--match", options.match]
        command += ["--budget", str(deadline - time.time() - GRACE_SECONDS), *["--rehearse"] * options.simulate]
        benchmark = run_step(Step("benchmark", command), deadline)

    for result in results:
        if result.status.startswith("FAILED"):
            print(f"--- {result.name}\n{result.output[-2000:]}")
    print(benchmark.output)
    for result in [*results, benchmark]:
        print(f"{result.name:34}{result.seconds:8.0f} s  {result.status}")
    print(f"{'all':34}{time.time() - start:8.0f} s")
    return 1 if any(result.status.startswith("FAILED") for result in [*results, benchmark]) else 0


if __name__ == "__main__":
    sys.exit(main())
