"""Times problems against the memory floor, and summarises them."""

from dataclasses import dataclass, field
from functools import cache, partial
from math import prod
from statistics import geometric_mean, median

from generators import ProblemKey
from hlo import Array, Computation
from timing import make_inputs, time_interleaved

import shapejit
from shapejit import _core

NOISE_RATIO = 1.1  # Two timings of the same code seldom differ by more.


@dataclass
class Row:
    name: str
    family: str
    description: str
    bytes: int  # Of the inputs and results together.
    compile_seconds: float
    seconds: float
    one_thread_seconds: float
    floor_seconds: float
    peer_seconds: dict[str, float] = field(default_factory=dict)

    @property
    def over_floor(self) -> float:
        return self.seconds / self.floor_seconds

    @property
    def thread_speedup(self) -> float:
        return self.one_thread_seconds / self.seconds

    @property
    def baseline_speedup(self) -> float:
        return min(self.peer_seconds.values()) / self.seconds

    def __str__(self) -> str:
        times = f"{self.over_floor:6.2f}x floor {self.seconds * 1e6:9.1f} us  threads {self.thread_speedup:4.2f}x"
        if self.peer_seconds:
            times += f" {self.baseline_speedup:6.2f}x {min(self.peer_seconds, key=self.peer_seconds.__getitem__):<5}"
        return f"{times}  {self.name:<15} {self.description}"


@cache
def measure_call_overhead(inputs: int, results: int) -> float:
    """What a call from Python costs on arrays of one element."""
    c = Computation()
    parameters = [c.parameter(Array("f32", (1,))) for _ in range(inputs)]
    values = [c.map("negate", parameter) for parameter in parameters[:results]]
    c.op("tuple", values, *values)
    executable = shapejit.compile(c.module(), cache=False)
    return time_interleaved([partial(executable, *make_inputs(executable.parameters))], rounds=10)[0]


def measure(key: ProblemKey, target: str) -> Row:
    problem = key.generate()
    # With no cache, the schedule is the default and never a tuned one.
    executables = [shapejit.compile(problem.hlo, target, threads, cache=False) for threads in (None, 1)]
    executable = executables[0]
    inputs = make_inputs(executable.parameters)
    calls = [partial(each, *inputs) for each in executables]
    threaded, single, *floors = time_interleaved([*calls, *_core.floor_runs(executable)])
    if threaded > NOISE_RATIO * single:  # Among hundreds of problems some are outliers, so measure again.
        threaded, single = map(min, (threaded, single), time_interleaved(calls, rounds=8))
    return Row(
        key.name,
        key.family,
        problem.description,
        sum(prod(dims) * dtype.itemsize for dims, dtype in executable.parameters + executable.results),
        min(each.stats["compile_us"] for each in executables) * 1e-6,
        threaded,
        single,
        min(floors) + measure_call_overhead(len(inputs), len(executable.results)),
    )


def print_means(rows: list[Row]) -> None:
    baselines = sorted({baseline for row in rows for baseline in row.peer_seconds})
    headers = ["problems", "over floor", "thread gain", "compile ms", *(f"over {baseline}" for baseline in baselines)]
    print(f"\n{'Geometric means':<16}" + "".join(f"{head:>12}" for head in headers + ["over best"] * bool(baselines)))
    for family in [*dict.fromkeys(row.family for row in rows), "all"]:
        family_rows = [row for row in rows if family in (row.family, "all")]
        columns = [
            [row.over_floor for row in family_rows],
            [row.thread_speedup for row in family_rows],
            [row.compile_seconds * 1e3 for row in family_rows],
            *(
                [row.peer_seconds[baseline] / row.seconds for row in family_rows if baseline in row.peer_seconds]
                for baseline in baselines
            ),
            *([[row.baseline_speedup for row in family_rows if row.peer_seconds]] if baselines else []),
        ]
        means = "".join(f"{geometric_mean(column):12.2f}" if column else f"{'-':>12}" for column in columns)
        print(f"{family:<16}{len(family_rows):12}{means}")
    print(f"The median is {median(row.over_floor for row in rows):.2f}x the floor.")


def print_list(title: str, rows: list[Row]) -> None:
    print(f"\n{title}:", *[str(row) for row in rows] or ["  none"], sep="\n")


def print_summary(rows: list[Row], worst: int) -> None:
    print_list("Farthest from the floor", sorted(rows, key=lambda row: -row.over_floor)[:worst])
    print_list(
        f"Over {NOISE_RATIO}x slower on all threads than on one",
        [row for row in rows if row.thread_speedup < 1 / NOISE_RATIO],
    )
    if compared := [row for row in rows if row.peer_seconds]:
        print_list("Slower than a baseline", [row for row in compared if row.baseline_speedup < 1])
    print_means(rows)
