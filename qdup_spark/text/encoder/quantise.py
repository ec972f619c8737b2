"""Stores rows of floats as bytes."""

import numpy as np
from numpy.typing import NDArray


def quantise_rows(rows: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Each row scaled so that its largest magnitude is 127, and the factors that undo that."""
    scales = np.abs(rows).max(axis=1) / np.float32(127)
    return np.rint(rows / np.where(scales > 0, scales, 1)[:, None]).astype(np.int8), scales
