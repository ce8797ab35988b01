"""Numbering the distinct windows of a sequence, so that a convolution runs once for each."""

import numpy as np

from lmkit.arrays import Ints
from lmkit.compiled import kernel


@kernel
def distinct_windows(ids: Ints, left: int, width: int) -> tuple[Ints, Ints]:
    """A number for the window at each position, and the ids in each such window.

    An id of 0 lies between sentences, and stands for all that is beyond it too. Those positions
    keep the number 0, whose window is all zeros.
    """
    bits = int(np.log2(len(ids))) + 2
    table, numbers = np.zeros(1 << bits, np.int32), np.zeros(len(ids), np.int32)
    windows, count = np.empty((len(ids) + 1, width), np.int32), 1
    windows[0] = 0
    for at in range(len(ids)):
        if ids[at] == 0:
            continue
        windows[count, left] = ids[at]
        for k in range(left - 1, -1, -1):
            windows[count, k] = ids[at - left + k] if windows[count, k + 1] else 0
        for k in range(left + 1, width):
            windows[count, k] = ids[at - left + k] if windows[count, k - 1] else 0
        key = np.uint64(0)
        for k in range(width):
            key = (key + np.uint64(windows[count, k])) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(key >> np.uint64(64 - bits))
        while table[slot]:
            same = 0
            while same < width and windows[table[slot], same] == windows[count, same]:
                same += 1
            if same == width:
                break
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            table[slot] = count
            count += 1
        numbers[at] = table[slot]
    return numbers, windows[:count]
