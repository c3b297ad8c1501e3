"""Times our code beside its baselines, and writes one table and one plot."""

import argparse
import importlib
import json
import pkgutil
import subprocess
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean, median

import benchmarks
from benchmarks.harness import RELEASE, Group, Measured, Row, Unavailable, measure
from cstar_experiments.errors import RunError, unknown, without_traceback
from cstar_experiments.reports.formats import as_text
from cstar_experiments.reports.items import Figure, Table
from cstar_experiments.reports.plots import panels
from cstar_experiments.reports.writing import write

Scores = list[tuple[Row, Measured, Measured]]
Line = list[str | None]
HEADERS = ("Work", "Beside", "Ours", "Theirs", "Ratio", "Target", "Peak GB", "First call, s")
NOTES = (
    "Ratio is their time over ours: the median of interleaved samples, then their range.",
    "Peak memory (of the whole process, on the host) and the first call, which compiles, are "
    "ours / theirs.",
)


@without_traceback(OSError)
def main() -> None:
    rows = all_rows()
    parser = argparse.ArgumentParser(description=__doc__)
    names = ", ".join(row.name for row in rows)
    parser.add_argument("names", nargs="*", help=f"rows whose names start so: {names}")
    parser.add_argument("--out", type=Path, default=Path("runs/reports"))
    parser.add_argument("--peers", type=Path, default=Path(sys.executable), help="their Python")
    parser.add_argument("--release", type=Path, help="a checkout of release 0.1.0")
    arguments = parser.parse_args()
    for name in arguments.names:
        if not any(row.name.startswith(name) for row in rows):
            raise unknown("benchmark", name, (row.name for row in rows))
    peers = str(arguments.peers.absolute())
    release = str(arguments.release.absolute()) if arguments.release else ""
    # Rows that are not measured again keep their last samples.
    store = arguments.out / "bench.json"
    samples = json.loads(store.read_bytes()) if store.exists() else {}
    arguments.out.mkdir(parents=True, exist_ok=True)
    failed = []
    for row in rows:
        if row.name.startswith(tuple(arguments.names) or "") and _can_run(row, peers, release):
            print(f"Timing {row.name}.", file=sys.stderr)
            try:
                samples[row.name] = measure(row, peers, release)
            except (Unavailable, BrokenPipeError) as error:
                samples.pop(row.name, None)
                failed.append(f"{row.name} ({error})")
            store.write_text(json.dumps(samples))
    scores = [
        (row, Measured(*samples[row.name][0]), Measured(*samples[row.name][1]))
        for row in rows
        if row.name in samples
    ]
    items: list[Table | Figure] = [table(scores), *plot(scores)]
    print(as_text(table(scores)))
    print("Wrote", ", ".join(map(str, write("bench", items, arguments.out))))
    if failed:
        raise RunError(f"Could not time {', '.join(failed)}.")


def all_rows() -> list[Row]:
    modules = pkgutil.iter_modules(benchmarks.__path__, "benchmarks.")
    return [row for m in modules for row in getattr(importlib.import_module(m.name), "ROWS", ())]


def table(scores: Scores) -> Table:
    lines: list[Line] = []
    for group, members in groupby(scores, lambda score: score[0].group):
        together = list(members)
        lines += _summary(group, together) if group else [_line(*own) for own in together]
    return Table("Benchmarks", HEADERS, lines, NOTES)


def _line(row: Row, ours: Measured, theirs: Measured) -> Line:
    ratios = _ratios(ours, theirs)
    return [
        row.work,
        row.baseline.label,
        _time(median(ours.seconds)),
        _time(median(theirs.seconds)),
        _with_range(median(ratios), ratios),
        _target(row.target, median(ratios)),
        f"{ours.peak_bytes / 1e9:.1f} / {theirs.peak_bytes / 1e9:.1f}",
        f"{ours.first_call:.1f} / {theirs.first_call:.1f}",
    ]


def _summary(group: Group, scores: Scores) -> list[Line]:
    ratios = [median(_ratios(ours, theirs)) for _, ours, theirs in scores]
    mean, (row, ours, theirs) = geometric_mean(ratios), scores[ratios.index(min(ratios))]
    work = f"{len(scores)} {group.work}: the geometric mean, and the range"
    overall = _with_range(mean, ratios), _target(group.mean_target, mean)
    worst = row._replace(work=f"The worst of them: {row.work}", target=group.worst_target)
    return [
        [work, row.baseline.label, None, None, *overall, None, None],
        _line(worst, ours, theirs),
    ]


def _ratios(ours: Measured, theirs: Measured) -> list[float]:
    return [b / a for a, b in zip(ours.seconds, theirs.seconds, strict=True)]


def _with_range(middle: float, ratios: list[float]) -> str:
    return f"{_ratio(middle)} ({_ratio(min(ratios))}–{_ratio(max(ratios))})"


def _target(target: float | None, reached: float) -> str | None:
    if target is None:
        return None
    return f"{target:g}, missed" if reached < target else f"{target:g}"


def plot(scores: Scores) -> list[Figure]:
    lines: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for row, ours, theirs in scores:
        if row.plot:
            for side, measured in ((row.ours, ours), (row.baseline, theirs)):
                label = side.label.rpartition("GFLOP ")[2]
                lines[row.plot[0]][label][row.plot[1]] = median(measured.seconds)
    if not lines:
        return []
    figure, axes = panels("Cost of a forward and backward pass", columns=len(lines))
    for panel, (across, series) in zip(axes.flat, lines.items(), strict=True):
        for label, points in series.items():
            panel.loglog(*zip(*sorted(points.items()), strict=True), marker="o", label=label)
        places = sorted({place for points in series.values() for place in points})
        panel.set_xticks(places, map(str, places))
        panel.set_xticks([], minor=True)
        panel.set(xlabel=across, ylabel="Seconds")
        panel.legend(frameon=False, fontsize=8)
    return [Figure("Cost against sub-models and group order", figure)]


def _can_run(row: Row, peers: str, release: str) -> bool:
    package = row.baseline.peer
    if package == RELEASE:
        if not release:
            print(f"Skipping {row.name}: it needs --release.", file=sys.stderr)
        return bool(release)
    probe = f"import importlib.util as u; raise SystemExit(not u.find_spec({package!r}))"
    if package and subprocess.run([peers, "-c", probe]).returncode:
        print(f"Skipping {row.name}: it needs {package}; see docs/performance.md.", file=sys.stderr)
        return False
    return True


def _time(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _ratio(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


if __name__ == "__main__":
    main()
