"""Training steps under other settings of glibc's allocator, beside its defaults."""

from benchmarks.couplings import sharing
from benchmarks.harness import Row, Side
from benchmarks.training import steps
from cstar_experiments import allocator

#: Where this is set, even to nothing, our commands leave the allocator alone.
TUNABLES = "GLIBC_TUNABLES"
ONE_ARENA = ":".join(
    f"glibc.malloc.{key}" for key in ("mmap_max=0", f"trim_threshold={2**34}", "arena_max=1")
)
SETTINGS = {
    "ours": ("as in our commands", allocator.JAX_SETTING),
    "huge": ("in huge pages", {TUNABLES: "glibc.malloc.hugetlb=1"}),
    "arena": ("in one arena", {TUNABLES: ONE_ARENA}),
}


def _steps(overrides: str, count: int) -> Side:
    """`count` is about a second's worth of steps, as a call has in a run."""
    return steps("glibc's defaults", *overrides.split(), count=count, images=15_000)


WORK = {
    "table1": ("Table 1 step, d = 20", _steps("experiment=table1 dataset=custom submodels=20", 3)),
    "rotations": ("Step on rotated digits", _steps("experiment=rotations dataset=custom", 6)),
    "chairs": ("Chair step", _steps("experiment=table5 dataset=simple_chairs", 3)),
    "picture": ("Image step, width 128", _steps("experiment=image2d width=128", 1)),
    "ring": ("Ring step, 300 sub-models", sharing("ring", 300)._replace(label="glibc's defaults")),
}
ROWS = [
    Row(
        f"allocator-{setting}-{name}",
        f"{work}, {how}",
        side._replace(environment=variables),
        side._replace(environment={TUNABLES: ""}),
    )
    for setting, (how, variables) in SETTINGS.items()
    for name, (work, side) in WORK.items()
]
