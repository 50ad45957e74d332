"""Generates random problems, with the proportions, windows and types of real work."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import isqrt

import problems
from hlo import Array, Dims, Window
from problems import Pooling, Problem

TYPE_BYTES = {"u8": 1, "f16": 2, "bf16": 2, "f32": 4, "s32": 4, "f64": 8}
FLOATS = ["f32"] * 6 + ["bf16"] * 2 + ["f16", "f64"]
ALL_TYPES = [*FLOATS, "u8", "u8", "s32"]
CHANNELS = [1, 2, 3, 3, 4, 8, 13, 16, 24, 32, 32, 48, 64, 64, 67, 96, 128, 192, 256, 512]
# (size, stride, pad)
POOL_WINDOWS = [(2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 2, 1), (3, 2, 0), (3, 1, 1), (3, 1, 1), (2, 1, 0), (3, 3, 0)]
POOL_WINDOWS += [(4, 4, 0), (4, 2, 1), (5, 1, 2), (5, 3, 0), (7, 7, 0), (7, 2, 3), (9, 1, 4)]


class RandomGenerator(random.Random):
    """Samples the parts of one problem, whose main array has about 2^`log_bytes` bytes."""

    log_bytes = 0.0

    def count_elements(self, type: str) -> float:
        return float(2**self.log_bytes / TYPE_BYTES[type])

    def sample_size(self, size: float, minimum: int = 2) -> int:
        """A prime, a round number or neither."""
        n, style = max(minimum, round(size)), self.random()
        if style < 0.25:
            return next(p for p in count(n) if all(p % factor for factor in range(2, isqrt(p) + 1)))
        step = 1 << max(0, n.bit_length() - self.choice((1, 2))) if style < 0.75 else 1
        return max(minimum, round(n / step) * step)

    def sample_array(self, types: list[str], ranks: Dims) -> Array:
        type = self.choice(types)
        remaining, dims = self.count_elements(type), []
        exponents = sorted(self.uniform(0.15, 1) for _ in range(self.choice(ranks)))
        for i, exponent in enumerate(exponents):
            dims.append(self.sample_size(remaining ** (exponent / sum(exponents[i:]))))
            remaining = max(1, remaining / dims[-1])
        return Array(type, tuple(self.sample(dims, len(dims))))

    def sample_images(self, types: list[str], channels_last: bool, min_side: int, ranks: Dims) -> Array:
        type = self.choice(types)
        elements, rank = self.count_elements(type), self.choice(ranks)
        max_image_count = max(1, elements / min_side**rank)
        channels = self.choice([c for c in CHANNELS if c <= max_image_count])
        batch = self.choice([n for n in (1, 1, 2, 3, 4, 8, 16, 32, 64) if n * channels <= max_image_count])
        side = (elements / batch / channels) ** (1 / rank)
        is_square = self.random() < 0.6
        sides = [self.sample_size(side, min_side) for _ in range(rank)]
        sides = sides[:1] * rank if is_square else sides
        return Array(type, (batch, *sides, channels) if channels_last else (batch, channels, *sides))

    def sample_pooling(self, types: list[str], dilation: int = 1) -> Pooling:
        (size, stride, pad), channels_last = self.choice(POOL_WINDOWS), self.random() < 0.5
        stride = 1 if dilation > 1 else stride  # Both together would leave inputs unread, and the floor too high.
        ranks = (1, 2, 2, 2, 2, 3) if size <= 3 else (1, 2, 2, 2)
        x = self.sample_images(types, channels_last, max(7, size * dilation), ranks)
        return Pooling(x, channels_last, size, stride, pad, dilation)

    def sample_axis(self, x: Array) -> int:
        return self.choice([*range(len(x.dims)), len(x.dims) - 1])

    def sample_axes(self, x: Array, max_count: int) -> Dims:
        return tuple(sorted(self.sample(range(len(x.dims)), self.randint(1, max_count))))

    def sample_combiner(self, x: Array) -> str:
        return self.choice(["maximum", "minimum"] if x.type == "u8" else ["add", "add", "add", "maximum", "minimum"])


def generate_pool(rng: RandomGenerator) -> Problem:
    if rng.random() < 0.35:
        return problems.make_pool("avg", rng.sample_pooling(FLOATS))
    return problems.make_pool("max", rng.sample_pooling(ALL_TYPES, rng.choice([1] * 7 + [2, 3])))


def generate_window(rng: RandomGenerator) -> Problem:
    """A rolling window along one axis, or a smaller one along several."""
    x = rng.sample_array(ALL_TYPES, (1, 2, 2, 2, 3, 3, 4))
    axes = rng.sample_axes(x, min(3, len(x.dims)))
    entries = []
    for axis, n in enumerate(x.dims):
        size = min(n // 2 + 1, round(2 ** rng.uniform(1, 10 / len(axes)))) if axis in axes else 1
        stride = rng.choice([1] * 4 + [min(2, size), size // 2 or 1, size])
        dilation = rng.choice([1] * 5 + [2, 3]) if stride == 1 and 1 < size < n // 4 else 1
        span = (size - 1) * dilation
        entries.append((size, stride, rng.choice([(0, 0), (span // 2, span - span // 2), (span, 0)]), dilation))
    return problems.make_window(rng.sample_combiner(x), x, Window(*zip(*entries, strict=True)))


def generate_pool_grad(rng: RandomGenerator) -> Problem:
    return problems.make_max_pool_grad(rng.sample_pooling(FLOATS))


def generate_reduce(rng: RandomGenerator) -> Problem:
    x = rng.sample_array(ALL_TYPES, (1, 2, 2, 2, 3, 3, 4, 4))
    if rng.random() < 0.25:
        return problems.make_argmax(x, rng.sample_axis(x))
    return problems.make_reduce(rng.sample_combiner(x), x, rng.sample_axes(x, max(1, len(x.dims) - 1)))


def generate_scan(rng: RandomGenerator) -> Problem:
    x = rng.sample_array([*FLOATS, "s32", "s32"], (1, 2, 2, 2, 3))
    return problems.make_scan(rng.choice(["add"] * 3 + ["maximum"]), x, rng.sample_axis(x), reverse=rng.random() < 0.2)


def generate_move(rng: RandomGenerator) -> Problem:
    kind = rng.random()
    x = rng.sample_array(ALL_TYPES, (2, 2, 3, 3, 4, 4, 5))
    rank = len(x.dims)
    if kind < 0.2:
        return problems.make_reverse(x, rng.sample_axes(x, rank))
    if kind < 0.4:
        return problems.make_broadcast(x, rng.sample_axes(x, rank - 1))
    order = identity = tuple(range(rank))
    while order == identity:
        order = tuple(rng.sample(identity, rank))
    return problems.make_transpose(x, order)


def generate_batch_norm(rng: RandomGenerator) -> Problem:
    channels_last = rng.random() < 0.5
    x = rng.sample_images(FLOATS, channels_last, 7, (1, 2, 2, 2, 2, 3))
    return problems.make_batch_norm(
        rng.choice(["training", "inference", "grad"]), x, len(x.dims) - 1 if channels_last else 1
    )


def generate_norm(rng: RandomGenerator) -> Problem:
    x = rng.sample_array(FLOATS, (2, 2, 3, 4))
    return problems.make_norm(rng.choice(["softmax", "layer norm", "RMS norm"]), x, rng.sample_axis(x))


FAMILIES: dict[str, Callable[[RandomGenerator], Problem]] = {
    "pool": generate_pool,
    "window": generate_window,
    "pool-grad": generate_pool_grad,
    "reduce": generate_reduce,
    "scan": generate_scan,
    "move": generate_move,
    "batch-norm": generate_batch_norm,
    "norm": generate_norm,
}


@dataclass(frozen=True)
class ProblemKey:
    """Determines a problem, so that another process can generate it again."""

    seed: int
    index: int
    is_large: bool = False

    @property
    def family(self) -> str:
        return list(FAMILIES)[self.index % len(FAMILIES)]

    @property
    def name(self) -> str:
        return f"{self.family}-{'large-' * self.is_large}{self.index:03}"

    def generate(self) -> Problem:
        generator = RandomGenerator(f"{self.seed} {self.name}")
        generator.log_bytes = generator.uniform(26, 29) if self.is_large else generator.uniform(10, 24)
        return FAMILIES[self.family](generator)
