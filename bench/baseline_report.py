"""Formats one or more runs of a benchmark against other libraries as Markdown tables and an SVG chart.

A run is a JSON file of {"FAMILY/NAME": {"seconds": {RUNNER: time}}}. A runner is shapejit, floor or a baseline.
"""

import argparse
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import geometric_mean, median

BASELINE_NAMES = {
    "bottleneck": "Bottleneck",
    "cv2": "OpenCV",
    "inductor": "torch.compile",
    "numpy": "NumPy",
    "onednn": "oneDNN",
    "torch": "PyTorch",
    "xla": "XLA",
}
STYLE = """text { font: 11px sans-serif; fill: #333 } rect.page { fill: #fff }
line { stroke: #ddd } line.one { stroke: #333 } .win { fill: #3b82c4 } .loss { fill: #e06c00 }"""
WIDTH, LEFT_MARGIN, RIGHT_MARGIN, TOP_MARGIN, ROW_HEIGHT = 860, 220, 130, 50, 14


@dataclass
class Result:
    """Of one workload in one run."""

    speedup: float
    baseline: str
    over_floor: float


Run = dict[str, Result]


def load_run(path: Path) -> Run:
    run = {}
    for name, row in json.loads(path.read_text()).items():
        seconds = row["seconds"]
        if "shapejit" not in seconds:
            raise SystemExit(f"{path}: {name} has no time for shapejit: {row.get('faults')}")
        shapejit_seconds, floor = seconds.pop("shapejit"), seconds.pop("floor")
        best = min(seconds, key=seconds.get)
        run[name] = Result(seconds[best] / shapejit_seconds, BASELINE_NAMES.get(best, best), shapejit_seconds / floor)
    return run


def compute_medians(runs: list[Run]) -> Run:
    """The baseline is that of the run with the median speed-up."""
    merged = {}
    for name in runs[0]:
        results = sorted((run[name] for run in runs), key=lambda result: result.speedup)
        speedup, over_floor = median(r.speedup for r in results), median(r.over_floor for r in results)
        merged[name] = Result(speedup, results[(len(results) - 1) // 2].baseline, over_floor)
    return merged


def format_table(headers: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows])


def format_family_table(runs: list[Run], labels: list[str]) -> str:
    rows, merged = [], compute_medians(runs)
    for family in [*dict.fromkeys(name.split("/")[0] for name in merged), "all"]:
        names = [name for name in merged if family in (name.split("/")[0], "all")]
        means = [geometric_mean(run[name].speedup for name in names) for run in runs]
        means.append(geometric_mean(merged[name].over_floor for name in names))
        rows.append([family, str(len(names)), *(f"{mean:.2f}x" for mean in means)])
    return format_table(
        ["Family", "Workloads", *(f"Speed-up, {label}" for label in labels), "Time over the floor"], rows
    )


def format_workload_table(run: Run) -> str:
    rows = ([name, f"{r.speedup:.2f}x", r.baseline, f"{r.over_floor:.2f}x"] for name, r in run.items())
    return format_table(["Workload", "Speed-up", "Best baseline", "Time over the floor"], rows)


def render_chart(run: Run) -> str:
    """Bars from 1x on a logarithmic axis, so that a loss looks as large as the matching win."""
    powers = [math.log2(result.speedup) for result in run.values()]
    low, high = math.floor(min(-1, *powers)), math.ceil(max(1, *powers))
    bottom = TOP_MARGIN + ROW_HEIGHT * len(run)

    def to_pixel_x(power: float) -> float:
        return round(LEFT_MARGIN + (power - low) / (high - low) * (WIDTH - LEFT_MARGIN - RIGHT_MARGIN), 1)

    def render_text(x: float, y: float, anchor: str, content: str) -> str:
        return f'<text x="{x:g}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 10}">',
        f'<style>{STYLE}</style><rect class="page" width="100%" height="100%"/>',
        render_text(WIDTH / 2, 18, "middle", "Speed-up of shapejit over the best baseline for each workload"),
    ]
    for tick in range(low, high + 1):
        x, style = to_pixel_x(tick), "grid" if tick else "one"
        parts.append(f'<line class="{style}" x1="{x}" x2="{x}" y1="{TOP_MARGIN - 4}" y2="{bottom}"/>')
        parts.append(render_text(x, TOP_MARGIN - 10, "middle", f"{2.0**tick:g}x"))
    for row, ((name, result), power) in enumerate(zip(run.items(), powers, strict=True)):
        y, (start, end), style = (
            TOP_MARGIN + ROW_HEIGHT * row,
            sorted((to_pixel_x(0), to_pixel_x(power))),
            "win" if power >= 0 else "loss",
        )
        parts.append(render_text(LEFT_MARGIN - 8, y + 10, "end", name))
        parts.append(
            f'<rect class="{style}" x="{start}" y="{y + 1}" width="{end - start:.1f}" height="{ROW_HEIGHT - 3}"/>'
        )
        parts.append(render_text(end + 4, y + 10, "start", f"{result.speedup:.2f}x {result.baseline}"))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="JSON files; their names head the columns")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="write the chart here")
    options = parser.parse_args()
    runs = [load_run(path) for path in options.runs]
    if any(run.keys() != runs[0].keys() for run in runs):
        parser.error("the runs have different workloads")
    print(
        format_family_table(runs, [path.stem for path in options.runs]),
        format_workload_table(compute_medians(runs)),
        sep="\n\n",
    )
    if options.svg:
        options.svg.write_text(render_chart(compute_medians(runs)))


if __name__ == "__main__":
    main()
