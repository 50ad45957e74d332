"""Finds a module's fastest schedule by measurement, and replays searches over recorded times."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from shapejit import _core

__all__ = ["STRATEGIES", "Result", "Search", "Space", "Strategy", "Trial", "load", "replay", "tune"]

STRATEGIES = tuple(_core.strategy_names())


@dataclass(frozen=True)
class Trial:
    config: dict[str, int]
    seconds: float  # Infinite unless the outcome is "correct".
    outcome: str  # "correct", or what failed: "correctness", "compile", "runtime", "timeout" or "constraints".
    error: str
    is_evaluation: bool  # False if an earlier trial had the same code, so that this one cost no measurement.


class Space:
    """The schedules of a module.

    Attributes:
        knobs: The values of each knob, ascending.
        default: The default's value of each knob.
        recorded: In a replay, the only configurations that have a result. Otherwise empty.
    """

    def __init__(self, knobs: list[tuple[str, list[int], int]], recorded: list[list[int]]) -> None:
        self.knobs = {name: tuple(values) for name, values, _ in knobs}
        self.default = {name: values[index] for name, values, index in knobs}
        self.recorded = [self._make_config(point) for point in recorded]

    def _make_config(self, point: Sequence[int]) -> dict[str, int]:
        return {name: values[index] for (name, values), index in zip(self.knobs.items(), point, strict=True)}

    def _make_point(self, config: Mapping[str, int]) -> list[int]:
        if not isinstance(config, Mapping):
            raise TypeError(f"a strategy must yield dicts of knobs, but gave {type(config).__name__}")
        for name, value in config.items():
            if value not in self.knobs.get(name, ()):
                raise ValueError(f"the strategy gave {name}={value!r}, but the space is {self.knobs}")
        return [values.index(config.get(name, self.default[name])) for name, values in self.knobs.items()]

    def _make_trials(self, rows: Iterable[tuple[Any, ...]]) -> list[Trial]:
        return [Trial(self._make_config(point), *rest) for point, *rest in rows]


@dataclass(frozen=True)
class Search:
    """A strategy's input. `trials` grows during the search, and its first is the default's."""

    space: Space
    seed: int
    trials: list[Trial]


Strategy = Callable[[Search], Iterable[Mapping[str, int]]]
"""Yields configurations, in which a missing knob has its default. Each `yield` returns that configuration's seconds."""


class _Proposer:
    """Drives a Strategy, one configuration for each call from the search."""

    search: Search
    configs: Iterator[Mapping[str, int]]
    last: tuple[int, ...]

    def __init__(self, strategy: Strategy, seed: int) -> None:
        self.strategy, self.seed = strategy, seed
        self.seconds: dict[tuple[int, ...], float] = {}

    def __call__(self, space: Any, new_rows: list[tuple[Any, ...]]) -> tuple[int, ...] | None:
        is_first = space is not None
        if is_first:
            self.search = Search(Space(*space), self.seed, [])
        self.search.trials.extend(self.search.space._make_trials(new_rows))
        self.seconds.update((tuple(point), seconds) for point, seconds, *_ in new_rows)
        if is_first:
            self.configs = iter(self.strategy(self.search))
        try:
            if isinstance(self.configs, Generator) and not is_first:
                config = self.configs.send(self.seconds[self.last])
            else:
                config = next(self.configs)
        except StopIteration:
            return None
        self.last = tuple(self.search.space._make_point(config))
        return self.last


@dataclass(frozen=True)
class Result:
    """The outcome of a search. Times are the seconds of one run."""

    schedule: str  # The winner's knobs, such as "threads=1 unroll=2". Empty if nothing beat the default.
    default_seconds: float
    best_seconds: float
    floor_seconds: float  # Of moving the same bytes with no arithmetic. 0 if unknown.
    elapsed_seconds: float
    evaluations: int
    resumed: int  # The evaluations that came from earlier searches.
    stopped_because: str
    device: str
    record_path: str  # Empty if nothing was stored.
    notes: list[str]
    _native: _core.TuneResult = field(repr=False, compare=False)

    @property
    def speedup(self) -> float:
        return self.default_seconds / self.best_seconds

    @cached_property
    def space(self) -> Space:
        return Space(*self._native.space())

    @cached_property
    def trials(self) -> list[Trial]:
        """In the order of the search."""
        knobs, _ = self._native.space()
        return Space(knobs, [])._make_trials(self._native.trials())

    def save(self, path: str | PathLike[str]) -> None:
        """Writes every trial in the T4 results format. A failed write keeps the previous file."""
        _core.write_text_file(Path(path), self._native.t4())

    def save_report(self, path: str | PathLike[str]) -> None:
        """Writes one HTML page of plots. A failed write keeps the previous file."""
        _core.write_text_file(Path(path), self._native.html())


def _wrap_result(native: _core.TuneResult) -> Result:
    return Result(**native.summary(), _native=native)


def _make_search_options(
    strategy: str | Strategy, seed: int, budget: float | None, evaluations: int | None, early_stop: bool
) -> _core.SearchOptions:
    if not 0 <= seed < 2**64:
        raise ValueError(f"seed is {seed}; expected 0 to 2**64 - 1")
    if isinstance(strategy, str):
        return _core.search_options(strategy, None, seed, budget, evaluations, early_stop)
    if not callable(strategy):
        raise TypeError(f"strategy must be one of {STRATEGIES} or a function, but is {type(strategy).__name__}")
    name = getattr(strategy, "__name__", type(strategy).__name__)
    return _core.search_options(name, _Proposer(strategy, seed), seed, budget, evaluations, early_stop)


def tune(
    hlo_text: str,
    target: str = "cpu",
    threads: int | None = None,
    cache: bool = True,
    device: int = 0,
    *,
    budget: float | None = None,
    evaluations: int | None = None,
    strategy: str | Strategy = "guided",
    seed: int = 0,
    early_stop: bool = True,
    knobs: Mapping[str, Sequence[int]] | None = None,
    strides: Sequence[Sequence[int]] = (),
    cold: bool = False,
    resume: bool = True,
    check: bool = False,
    progress: Callable[[float, int, float], object] | None = None,
) -> Result:
    """Searches for the module's fastest schedule here, and records it for every later `compile`.

    Args:
        hlo_text, target, threads, device: As for `compile`. The record applies at every thread count.
        cache: False reads and stores nothing.
        budget: Seconds for the whole call. With no `evaluations` either, 5.
        evaluations: The most different binaries to time, counting the default and those resumed.
        strategy: One of STRATEGIES, or a Strategy of your own.
        seed: For the strategy.
        early_stop: End the search once the best is near the memory floor.
        knobs: Search only these knobs, at these values and their defaults. No values: the standard ones.
        strides: For inputs that will not have the declared layouts, the strides of each, in elements.
        cold: Time with the inputs and results out of the caches.
        resume: False discards the measurements of earlier searches.
        check: Compare the default and the winner with the reference interpreter, however long that takes.
        progress: Called with the fraction done, the evaluations so far, and the best seconds.

    An exception from `strategy` or `progress`, or Ctrl-C, ends the search. The next call resumes it.
    """
    if not isinstance(hlo_text, str):
        raise TypeError(f"hlo_text must be a str of HLO, but is {type(hlo_text).__name__}")
    if threads is not None and threads < 1:
        raise ValueError("threads must be at least 1, or None for all cores")
    search = _make_search_options(strategy, seed, budget, evaluations, early_stop)
    values = {name: list(each) for name, each in (knobs or {}).items()}
    native = _core.tune(
        hlo_text, target, threads or 0, cache, device, strides, search, progress, values, cold, resume, check
    )
    return _wrap_result(native)


def load(path: str | PathLike[str]) -> Result:
    """Reads T4 results, from `Result.save` or from another tuner. The first correct one is taken as the default."""
    return _wrap_result(_core.from_t4(Path(path).read_text(encoding="utf-8"), str(path)))


def replay(
    recording: Result | str | PathLike[str],
    *,
    budget: float | None = None,
    evaluations: int | None = None,
    strategy: str | Strategy = "guided",
    seed: int = 0,
    early_stop: bool = True,
) -> Result:
    """Runs a strategy over recorded times, with no hardware. `budget` counts the evaluations' recorded cost."""
    recorded = recording if isinstance(recording, Result) else load(recording)
    return _wrap_result(
        _core.replay(recorded._native, _make_search_options(strategy, seed, budget, evaluations, early_stop))
    )
