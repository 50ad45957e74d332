"""Times random problems against the memory floor: the least time to read their inputs and write their results.

Calls go through Python and allocate their results, with default schedules. The floor includes the cost of a call.
"""

import argparse
import json
import re
from dataclasses import asdict
from pathlib import Path

import scaling
import sweep
from baselines import BaselineRunner
from generators import FAMILIES, ProblemKey
from timing import keep_freed_memory

LARGE_COUNT = 2 * len(FAMILIES)


def parse_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from error


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    option = parser.add_argument
    option(
        "--match", type=parse_pattern, default="", help="only the problems whose name or description has this pattern"
    )
    option("--seed", type=int, default=0, help="draw other problems")
    option("--count", type=int, default=320, help="the problems of 1 KB to 16 MB to draw (default: %(default)s)")
    option("--large", action="store_true", help=f"add {LARGE_COUNT} problems of 64 MB to 1 GB")
    option("--target", default="cpu", choices=["cpu", "avx512", "avx2"])
    option(
        "--peers",
        dest="baselines",
        action="store_true",
        help="also time NumPy, PyTorch and XLA, where installed; it takes minutes",
    )
    option("--worst", type=int, default=15, help="the problems to list at the end (default: %(default)s)")
    option("--json", type=Path, metavar="FILE", help="also write every figure here")
    exclusive_option = parser.add_mutually_exclusive_group().add_argument
    exclusive_option("--dump", type=Path, metavar="DIR", help="write the problems here as HLO, and time nothing")
    exclusive_option(
        "--scaling", action="store_true", help="show instead how time, memory and code grow with windows and data"
    )
    return parser


def select_problems(options: argparse.Namespace) -> list[ProblemKey]:
    keys = [ProblemKey(options.seed, index) for index in range(options.count)]
    keys += [ProblemKey(options.seed, index, is_large=True) for index in range(LARGE_COUNT * options.large)]
    return [key for key in keys if options.match.search(f"{key.name} {key.generate().description}")]


def dump_problems(keys: list[ProblemKey], directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for key in keys:
        path, problem = directory / f"{key.name}.hlo", key.generate()
        path.write_text(problem.hlo)
        print(path, problem.description)


def run_sweep(keys: list[ProblemKey], options: argparse.Namespace) -> list[dict[str, object]]:
    baselines, rows = BaselineRunner() if options.baselines else None, []
    for key in keys:
        row = sweep.measure(key, options.target)
        if baselines:
            row.peer_seconds = baselines.measure(key)
        print(row, flush=True)
        rows.append(row)
    sweep.print_summary(rows, options.worst)
    return [asdict(row) for row in rows]


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no directory {options.json.parent}")
    keys = select_problems(options)
    if not keys and not options.scaling:
        parser.error(f"no problem matches; the families are {', '.join(FAMILIES)}")
    if options.dump:
        dump_problems(keys, options.dump)
        return
    keep_freed_memory()
    figures = scaling.measure(options.target) if options.scaling else run_sweep(keys, options)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
