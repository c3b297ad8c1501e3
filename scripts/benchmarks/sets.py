"""A step of the net on pairs: its memory at 100 members, and its growth with their number."""

from benchmarks.harness import Row, Side
from benchmarks.training import steps


def pairs(members: int) -> Side:
    keys = "experiment=sets", f"set_size={members}", "width=32", "batch_size=32"
    return steps(f"{members} members", *keys)


WORK = "A step at order 2, width 32, on 32 sets of"
ROWS = [
    Row("sets-100", f"{WORK} 100 members", pairs(100), pairs(30), 0.09),
    Row("sets-300", f"{WORK} 300 members", pairs(300), pairs(30), 0.01),
]
