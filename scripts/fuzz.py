"""Feeds damaged files to the parsers that we wrote. Each must be read, or refused with a message,
within a cap on time and memory."""

import argparse
import copy
import gzip
import io
import json
import random
import resource
import shutil
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from cstar_experiments.algebras import AlgebraError, load_algebra
from cstar_experiments.data.labelled.idx import FILES, read_idx
from cstar_experiments.data.labelled.keys import PICTURES
from cstar_experiments.data.scenes.cameras import orbit_pose
from cstar_experiments.data.scenes.view_formats import read_capture
from cstar_experiments.data.scenes.views import read_views
from cstar_experiments.errors import InputError, RunError, without_traceback
from cstar_experiments.records.frames import read_runs
from cstar_experiments.records.record import HISTORY, RESULT, STATUS, finished_runs, has_diverged
from cstar_experiments.reports.catalogue import all_reports, built, of_readable
from cstar_experiments.reports.compare import compare
from cstar_experiments.reports.formats import as_csv, as_latex, as_markdown
from cstar_experiments.reports.items import Table
from cstar_experiments.reports.status import status

#: For one file: processor seconds, and bytes on top of what the process has at its start.
SECONDS, BYTES = 10, 2**31
RECORDS = Path(__file__).parents[1] / "results/records/table2"
VALUES: list[Any] = [None, True, 0, -1, 0.5, 10**400, 1e308, 1e-320, float("nan"), float("inf")]
VALUES += ["", "x", "\0", "\ud800", "../" * 2000]
VALUES += [[], [[]], [1], ["x", 1], {}, {"x": {}}, {"name": []}]
PIECES = [b"\0", b"\xff" * 4, b"\0" * 4, b"\x7f\xff\xff\xff", b"9" * 5000, b"1e999", b"[" * 3000]
PIECES += [*b"- + * / /0 . : , [ ] { } &a *a !!x ? | # ' \" 0 1 i k nan".split(), b"\n", b"\n  "]
TABLES = (
    "name: H\nbasis: [1, i, j, k]\ntable:\n- [1, i, j, k]\n- [i, -1, k, -j]\n- [j, -k, -1, i]\n"
    "- [k, j, -i, -1]\n",
    "format: 1\nunit: e\nx*x: 0.5 e + 1/2 x\ninvolution:\n  x: x\n",
    "i*i: -1\n",
)
#: The files to damage, and what reads them.
Target = tuple[list[Path], Callable[[Path], object]]


def idx(folder: Path) -> Target:
    arrays = 2 * [np.arange(20 * 9).reshape(20, 3, 3), np.arange(20) % 2]
    for number, (name, array) in enumerate(zip(FILES, arrays, strict=True)):
        content = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
        content += array.astype(np.uint8).tobytes()
        (folder / name).write_bytes(gzip.compress(content, mtime=0) if number < 2 else content)
    return [folder / name for name in FILES], lambda _: read_idx(folder, PICTURES)


def tables(folder: Path) -> Target:
    files = [folder / f"{number}.yaml" for number in range(len(TABLES))]
    for file, text in zip(files, TABLES, strict=True):
        file.write_text(text)
    return files, load_algebra


def transforms(folder: Path) -> Target:
    frames = []
    for view in range(4):
        Image.new("RGB", (8, 8)).save(folder / f"{view}.png")
        pose = orbit_pose(70 * view, 20, 4).tolist()
        frames.append({"file_path": f"{view}.png", "transform_matrix": pose})
    camera = {"w": 8, "h": 8, "fl_x": 9, "fl_y": 9, "cx": 4, "cy": 4, "k1": 0.01, "p1": 0}
    rest = {"camera_model": "OPENCV", "camera_angle_x": 0.8, "test_filenames": ["3.png"]}
    (file := folder / "transforms.json").write_text(json.dumps(camera | rest | {"frames": frames}))

    def read(_: Path) -> None:
        fitted, held, *_others = read_capture(folder)
        read_views([*fitted, *held], 4)

    return [file], read


def records(folder: Path) -> Target:
    plain = [r for r in finished_runs(RECORDS) if r.config["protocol"] == "paper"]
    run, other = (shutil.copytree(r.folder, folder / r.folder.name) for r in (plain[0], plain[-1]))
    (folder / "stopped").mkdir()
    (folder / "stopped" / STATUS).write_text('{"format": 1, "steps": 9, "error": "x"}')
    reports = [all_reports()[name] for name in ("table2", "claims")]

    def read(_: Path) -> None:
        found = finished_runs(folder)
        if other not in [record.folder for record in found]:
            raise RunError("A sound run was lost.")
        read_runs(folder), has_diverged(folder / "stopped")
        ranking = of_readable(lambda some: islice(compare(some), 1), found)
        for item in [status(folder), *ranking, *(i for one in reports for i in built(one, found))]:
            if isinstance(item, Table):
                (as_markdown(item) + as_latex(item) + as_csv([item])).encode()

    return [run / RESULT] * 4 + [run / HISTORY, folder / "stopped" / STATUS], read


TARGETS = {target.__name__: target for target in (idx, tables, transforms, records)}


def damaged(content: bytes, rng: random.Random) -> bytes:
    if content[:2] == b"\x1f\x8b" and rng.random() < 0.7:
        bomb = gzip.compress(bytes(2**20)) * 4096 if rng.random() < 0.05 else b""
        return gzip.compress(damaged(gzip.decompress(content), rng)) + bomb
    if content[:1] == b"{" and rng.random() < 0.8:
        first, end, rest = (
            content.partition(b"\n") if content[:2] != b"{\n" else (content, b"", b"")
        )
        tree = json.loads(first)
        holder, key = rng.choice([*_places(tree)])
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(VALUES))
        return json.dumps(tree).encode() + end + rest
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(1 + min(len(content), rng.choice([16, len(content)])))
        piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), content[at // 2 : at], b""])
        content = content[:at] + piece + content[at + rng.choice([0, 1, len(piece), 2**30]) :]
    return content


def _places(tree: Any) -> Iterator[tuple[Any, Any]]:
    """Of a list, the first items stand for the others."""
    for key in tree if isinstance(tree, dict) else range(min(len(tree), 2)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


class TooSlow(BaseException):
    pass


def fuzz(name: str, seed: int, cases: int, folder: Path) -> Counter[str]:
    """How many files were read, refused, or ended in each other way."""
    files, read = TARGETS[name](folder)
    read(files[0])
    outcomes: Counter[str] = Counter()
    for case in range(cases):
        rng = random.Random(f"{seed} {case}")
        sound = (file := rng.choice(files)).read_bytes()
        file.write_bytes(damaged(sound, rng))
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        try:
            with (
                redirect_stderr(io.StringIO()) as said,
                warnings.catch_warnings(action="error", category=RuntimeWarning),
            ):
                read(file)
            outcome = "refused" if "left out" in said.getvalue() else "read"
        except (InputError, AlgebraError):
            outcome = "refused"
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [f for f in frames if "cstar_experiments" in f.filename][-1:] or frames
            outcome = f"{type(error).__name__} in {Path(last[-1].filename).name}:{last[-1].lineno}"
            if outcome not in outcomes:
                print(f"{name}, case {case}: {outcome}: {str(error)[:100]!r}")
        signal.setitimer(signal.ITIMER_PROF, 0)
        outcomes[outcome] += 1
        file.write_bytes(sound)
    return outcomes


def _too_slow(number: int, frame: object) -> None:
    raise TooSlow


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TARGETS, action="append")
    parser.add_argument("--cases", type=int, default=2000, help="for each parser")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(argv)
    signal.signal(signal.SIGPROF, _too_slow)
    cap = psutil.Process().memory_info().data + BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    faults = 0
    for name in given.only or TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            outcomes = fuzz(name, given.seed, given.cases, Path(folder))
        faults += (own := given.cases - outcomes["read"] - outcomes["refused"])
        print(f"{name}: {outcomes['read']} read, {outcomes['refused']} refused, {own} faults")
    if faults:
        raise RunError(f"{faults} files were neither read nor clearly refused.")


if __name__ == "__main__":
    main()
