"""Stored numbers as the decimals that were typed. A single-precision 2.2 is past a horizon of 2.2."""

import numpy as np
import pyarrow as pa

# For each exponent of a float32, the finest decimal grid that is coarser than the floats themselves.
_GRIDS = 10.0 ** np.clip(np.ceil((150 - np.arange(256)) * np.log10(2)) - 1, 0, 22)
_BLOCK = 2**14  # stays in the processor's cache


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
    mantissas = sample.view(np.uint64)
    if np.any(mantissas & np.uint64(2**29 - 1)) or not np.any(mantissas & np.uint64(2**33 - 1)):
        return values  # some need more bits than a single has, or all are as short as 61.5
    singles = values.astype(np.float32)
    return np.where(singles == values, _typed(singles), values)


def _typed(singles: np.ndarray) -> np.ndarray:
    result = singles.astype(np.float64)
    for start in range(0, len(singles), _BLOCK):
        block, wide = singles[start : start + _BLOCK], result[start : start + _BLOCK]
        grid = _GRIDS.take((block.view(np.uint32) >> 23) & 255)
        rounded = np.rint(wide * grid) / grid
        np.copyto(wide, rounded, where=rounded.astype(np.float32) == block)
    return result
