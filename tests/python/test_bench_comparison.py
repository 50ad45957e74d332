"""The GPU benchmark must accept rounding errors and reject wrong results. These tests need no GPU."""

import runpy
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
find_mismatch = runpy.run_path(str(Path(__file__).parents[2] / "bench/gpu/comparison.py"))["find_mismatch"]

TILE_SIZE = 2048


def generate_input(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def tiles():
    return generate_input(4096, TILE_SIZE)


def scan_tiles(tiles, carry_lag):
    """A blocked float32 scan. It is correct if `carry_lag` is 1; with 2, each tile misses the one before it."""
    carries = tiles.sum(1).cumsum(0).roll(carry_lag)
    carries[:carry_lag] = 0
    return (tiles.cumsum(1) + carries[:, None]).flatten()


def scan_exactly(tiles):
    return tiles.flatten().double().cumsum(0).float()


def test_accepts_a_scan_in_another_order(tiles):
    actual, expected = scan_tiles(tiles, carry_lag=1), scan_exactly(tiles)
    assert not torch.equal(actual, expected)
    assert find_mismatch(actual, expected) is None


def test_rejects_a_scan_that_is_off_by_one_tile(tiles):
    actual, expected = scan_tiles(tiles, carry_lag=2), scan_exactly(tiles)
    assert (actual - expected).abs().max() < 1e-3 * expected.max()
    wrong_count = tiles.numel() - TILE_SIZE
    assert find_mismatch(actual, expected).startswith(f"{wrong_count} of {tiles.numel()} elements differ; element 2048")


def test_rejects_one_missing_tile_at_the_end_of_the_longest_scan():
    expected = torch.tensor([48_000_000 / 2])
    assert "element 0 is" in find_mismatch(expected - TILE_SIZE / 2, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("factor", [0, 1.05, float("nan"), float("inf")])
def test_rejects_one_wrong_element_of_a_softmax(dtype, factor):
    expected = (generate_input(32768) * 20).softmax(0).to(dtype)
    actual, index = expected.clone(), int(expected.argmin())
    actual[index] *= factor
    assert find_mismatch(actual, expected).startswith(f"1 of 32768 elements differ; element {index} is")


def test_cancellation_allows_rounding_errors_near_zero_and_no_more():
    expected = torch.tensor([1.0, -1.0, 1e-7])
    rounded, wrong = torch.tensor([1.0, -1.0, 1e-6]), torch.tensor([1.0, -1.0, 1e-3])
    assert "element 2 is" in find_mismatch(rounded, expected)
    assert find_mismatch(rounded, expected, has_cancellation=True) is None
    assert "element 2 is" in find_mismatch(wrong, expected, has_cancellation=True)


def test_integers_shapes_types_and_layouts_must_be_equal():
    expected = torch.tensor([[1, 1_000_000], [3, 4]])
    assert find_mismatch(expected.clone(), expected) is None
    assert "element 1 is 1000001, expected 1000000" in find_mismatch(expected + (expected > 4), expected)
    assert "[4], expected torch.int64[2, 2]" in find_mismatch(expected.flatten(), expected)
    assert "torch.int32[2, 2], expected" in find_mismatch(expected.int(), expected)
    assert "not row-major" in find_mismatch(expected.T.contiguous().T, expected)
