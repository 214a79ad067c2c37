"""A stack of memory that a task will soon need. A tile asks for one line of it at each of its steps.

The processor waits for only a few dozen lines at once. Asking for more in one go stalls it, but a trickle
arrives while it multiplies.
"""

from typing import Any

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.memory import CACHE_LINE
from purrceptron_numba.runtime.stage import Scratch
from purrceptron_numba.simd.access import prefetch

NEAR_BYTES = 2**22  # a smaller matrix is in cache, and its next columns may well be in another core's
WISHES = Scratch((1_024, 2), np.int64)  # row 0 holds the count; each other row, an address and its lines


@inline
def keep(wishes: Buffer, most: int) -> int:
    """Drop all but the oldest wishes, and return how many are left. A task starts by keeping none."""
    count: int = min(wishes[0, 0], most) if most else 0
    wishes[0, 0] = count
    return count


@inline
def wish(wishes: Buffer, block: Buffer) -> None:
    """Add a block's rows, with its first on top."""
    count, size = wishes[0, 0], block.shape[1] * block.itemsize
    for row in range(min(len(block), len(wishes) - 1 - count) - 1 if size else -1, -1, -1):
        count, start = count + 1, np.int64(block.ctypes.data) + row * block.strides[0]
        wishes[count, 0], wishes[count, 1] = start, (start % CACHE_LINE + size + CACHE_LINE - 1) // CACHE_LINE
    wishes[0, 0] = count


@inline
def wish_for_next(wishes: Buffer, matrix: Buffer, stop: int, step: int, left: int, right: int) -> int:
    """Wish for the rows from `stop` on or, after the last, for the next columns. Return the count."""
    if stop < len(matrix):
        wish(wishes, matrix[stop : stop + step, left:right])
    elif matrix.size * matrix.itemsize > NEAR_BYTES:
        wish(wishes, matrix[:step, right : 2 * right - left])
    return int(wishes[0, 0])


@inline
def grant(wishes: Buffer, most: int) -> None:
    """Ask for up to so many lines off the top, between other work than a tile's.

    It keeps the count in a register. Through `emit_take`, a wide layer's gradient takes 4% longer.
    """
    count = wishes[0, 0]
    while count and most:
        address, lines = wishes[count, 0], wishes[count, 1]
        taken, distance = min(lines, most), address - np.int64(wishes.ctypes.data)
        for line in range(taken):  # `prefetch` reaches any address, as an index from any array
            prefetch(wishes[0], (distance + line * CACHE_LINE) >> 3)
        wishes[count, 0], wishes[count, 1] = address + taken * CACHE_LINE, lines - taken
        count, most = count - (taken == lines), most - taken
    wishes[0, 0] = count


def emit_take(builder: Any, wishes: Any, most: Any, otherwise: Any) -> tuple[Any, Any]:
    """Emit code that takes up to `most` lines off the top. Return their address and their number."""
    number = most.type
    cells = builder.inttoptr(wishes, number.as_pointer())
    count = builder.load(cells)
    top = [builder.gep(cells, [builder.add(builder.shl(count, number(1)), number(k))]) for k in (0, 1)]
    address, lines = map(builder.load, top)
    wanted = builder.icmp_signed(">", count, number(0))
    whole = builder.and_(wanted, builder.icmp_signed("<=", lines, most))
    taken = builder.select(whole, lines, most)
    with builder.if_then(wanted):
        builder.store(builder.add(address, builder.mul(taken, number(CACHE_LINE))), top[0])
        builder.store(builder.sub(lines, taken), top[1])
        builder.store(builder.sub(count, builder.zext(whole, number)), cells)
    return builder.select(wanted, address, otherwise), taken
