"""Stored numbers as the decimals that were typed. A single-precision 2.2 is past a horizon of 2.2."""

import numpy as np
import pyarrow as pa

# For each exponent of a float32, the finest decimal grid that is coarser than the floats themselves.
_GRIDS = 10.0 ** np.clip(np.ceil((150 - np.arange(256)) * np.log10(2)) - 1, 0, 22)
_BLOCK = 2**15  # stays in the processor's cache


def as_doubles(column: pa.ChunkedArray) -> np.ndarray:
    """A column of any numeric type as float64, with NaN where missing."""
    if pa.types.is_float32(column.type):
        return _typed(column.to_numpy())
    if pa.types.is_decimal(column.type):
        if column.type.precision <= 15:  # Arrow's own cast can be off in the last bit
            return column.cast(pa.float64()).to_numpy().round(column.type.scale)
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False).to_numpy()


def without_widening(values: np.ndarray) -> np.ndarray:
    """The typed decimals, if these doubles were single precision before some export; or else themselves."""
    sample = values[:: len(values) // 200 + 1]
    bits = int(np.bitwise_or.reduce(sample.view(np.uint64)))
    if bits % 2**29 or not bits % 2**33:
        return values  # some need more bits than a single has, or all are as short as 61.5
    singles = values.astype(np.float32)
    return np.where(singles == values, _typed(singles), values)


def _typed(singles: np.ndarray) -> np.ndarray:
    """Single-precision numbers as the short decimals that round to them, where there are such."""
    result = np.empty(len(singles))
    for start in range(0, len(singles), _BLOCK):
        block, typed = singles[start : start + _BLOCK], result[start : start + _BLOCK]
        # As a rule, the grid of the largest number holds them all.
        missed = _round(block, np.fmax.reduce(np.abs(block), keepdims=True), typed)
        if len(missed):
            rest, finer = block[missed], np.empty(len(missed))
            missed_again = _round(rest, rest, finer)
            finer[missed_again] = rest[missed_again]
            typed[missed] = finer
    return result


def _round(singles: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Round to the grids for these sizes. Gives the positions of those that are no longer the same single."""
    grid = _GRIDS[(sizes.view(np.uint32) >> 23) & 255]
    out[:] = singles
    np.rint(np.multiply(out, grid, out=out), out=out)
    return np.flatnonzero(np.divide(out, grid, out=out).astype(np.float32) != singles)
