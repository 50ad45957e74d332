"""Records five spaces of schedules in full, and compares the search strategies on them by replay.

A space that the directory already holds is not measured again. The plot needs Matplotlib.
"""

import argparse
import json
import math
import statistics
import tempfile
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from shapejit import tuning

MODULES = Path(__file__).parent / "tuning"
# Few enough knobs that each space can be measured whole in seconds.
KNOBS = {
    "pool_3x3": ["strided_pass_taps", "fused_tile_bytes", "unroll", "window_rows", "run_bytes"],
    "pool_13x13": ["scan_taps", "minor_scan_taps", "fused_tile_bytes", "run_bytes", "unroll", "pass_taps"],
    "rolling_sum": ["fused_tile_bytes", "run_bytes", "unroll", "fold_unroll", "fold_lanes", "minor_scan_taps"],
    "transpose": ["tile_bytes", "run_bytes", "unroll", "transpose_rows", "stream_bytes"],
    "batch_norm_grad": ["fused_tile_bytes", "run_bytes", "unroll", "fold_unroll", "stream_bytes"],
}
STRATEGIES: dict[str, str | tuning.Strategy] = {"random": "random", "local": "local", "guided": "guided"}
MAX_RATIO_TO_BEST = 1.05
PLOTTED_EVALUATIONS = 100

Curve = list[float]  # After each evaluation, the best time so far over the best of the space.


def measure_space(name: str) -> Any:
    """T4 results, from one thread, whose times are the least affected by other load."""
    hlo = (MODULES / f"{name}.hlo").read_text()
    knobs: dict[str, Sequence[int]] = dict.fromkeys(KNOBS[name], ())
    result = tuning.tune(hlo, threads=1, cache=False, strategy="exhaustive", knobs=knobs, budget=600, early_stop=False)
    with tempfile.NamedTemporaryFile() as file:
        result.save(file.name)
        return json.load(file)


def get_time(result: Any) -> float:
    return result["measurements"][0]["value"] if result["correctness"] else math.inf


def load_or_record(name: str, directory: Path, passes: int) -> tuning.Result:
    """Keeps each schedule's median over the passes."""
    path = directory / f"{name}.json"
    if not path.exists():
        runs = [measure_space(name) for _ in range(passes)]
        by_schedule = zip(*(run["results"] for run in runs), strict=True)
        medians = [sorted(results, key=get_time)[passes // 2] for results in by_schedule]
        path.write_text(json.dumps(runs[0] | {"results": medians}))
    return tuning.load(path)


def compute_curve(space: tuning.Result, strategy: str | tuning.Strategy, seed: int) -> Curve:
    """It is long enough for the plot, and to come close to the best."""
    evaluations = PLOTTED_EVALUATIONS
    while True:
        result = tuning.replay(space, strategy=strategy, seed=seed, evaluations=evaluations, early_stop=False)
        ratios = [trial.seconds / space.best_seconds for trial in result.trials if trial.is_evaluation]
        if min(ratios) <= MAX_RATIO_TO_BEST or result.evaluations < evaluations:  # A strategy may also end early.
            ratios += [ratios[-1]] * (PLOTTED_EVALUATIONS - len(ratios))
            return list(accumulate(ratios, min))
        evaluations *= 4


def compute_median_evaluations(curves: list[Curve]) -> float:
    return statistics.median(
        next((count for count, ratio in enumerate(each, 1) if ratio <= MAX_RATIO_TO_BEST), math.inf) for each in curves
    )


def plot(curves: dict[str, dict[str, list[Curve]]], path: Path) -> None:
    import matplotlib.pyplot as plt
    import numpy as np

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(1, len(curves), figsize=(2.5 * len(curves), 3), layout="constrained", squeeze=False)
    for axis, (name, by_strategy) in zip(axes[0], curves.items(), strict=True):
        for strategy, runs in by_strategy.items():
            median = np.median([each[:PLOTTED_EVALUATIONS] for each in runs], axis=0)
            # Only where the line steps, which keeps an SVG small.
            counts = np.r_[1, 2 + np.flatnonzero(np.diff(median)), PLOTTED_EVALUATIONS]
            axis.step(counts, median[counts - 1], where="post", label=strategy)
        axis.axhline(MAX_RATIO_TO_BEST, color="grey", linestyle="--", linewidth=1)
        axis.set(title=name, xlabel="evaluations", xscale="log", xlim=(1, PLOTTED_EVALUATIONS))
        axis.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        axis.minorticks_off()
    axes[0, 0].set_ylabel("best so far / best of the space")
    axes[0, 0].legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the recordings are kept")
    parser.add_argument("--spaces", nargs="+", default=list(KNOBS), choices=list(KNOBS))
    parser.add_argument("--passes", type=int, default=1, choices=[1, 3, 5], help="measurements of each space")
    parser.add_argument("--seeds", type=int, default=51, help="replays of each strategy; 0 only records")
    parser.add_argument("--plot", type=Path, help="an image of the medians over the seeds")
    args = parser.parse_args()
    args.directory.mkdir(parents=True, exist_ok=True)
    spaces = {name: load_or_record(name, args.directory, args.passes) for name in args.spaces}
    if args.seeds < 1:
        return

    curves = {}
    print("| Space | Schedules | Binaries | Within 5% | Default over best |", " | ".join(STRATEGIES), "|")
    for name, space in spaces.items():
        curves[name] = {
            label: [compute_curve(space, strategy, seed) for seed in range(args.seeds)]
            for label, strategy in STRATEGIES.items()
        }
        near_count = sum(
            trial.is_evaluation and trial.seconds <= MAX_RATIO_TO_BEST * space.best_seconds for trial in space.trials
        )
        needed = " | ".join(f"{compute_median_evaluations(runs):g}" for runs in curves[name].values())
        print(f"| {name} | {len(space.trials)} | {space.evaluations} | {near_count} | {space.speedup:.2f} | {needed} |")
    if args.plot:
        plot(curves, args.plot)


if __name__ == "__main__":
    main()
