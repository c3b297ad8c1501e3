"""`cstar-algebra`: prints an algebra's properties and multiplication table, and draws the table."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments import algebra_description as description
from cstar_experiments.algebras import AlgebraError
from cstar_experiments.errors import InputError, without_traceback

FORMATS = (".png", ".pdf", ".svg")
EXAMPLES = """examples:
  cstar-algebra quaternion
  cstar-algebra clifford p=1 q=1 --draw table.png
  cstar-algebra my_algebra.yaml"""


@without_traceback(AlgebraError, OSError)
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="cstar-algebra",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("algebra", nargs="?", help="a name or a YAML table; without, lists names")
    parser.add_argument("settings", nargs="*", metavar="key=value", help="the algebra's settings")
    parser.add_argument("--rows", type=int, default=16, help="the most rows to print; default: 16")
    parser.add_argument("--draw", type=Path, metavar="FILE", help=f"a {' or '.join(FORMATS)}")
    arguments = parser.parse_intermixed_args(argv)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if arguments.algebra is None:
        print(description.listing())
        return
    if arguments.rows < 1:
        raise InputError(f"--rows is {arguments.rows}, but must be at least 1.")
    if arguments.draw and arguments.draw.suffix.lower() not in FORMATS:
        raise InputError(f"--draw is {arguments.draw}, but must end in {' or '.join(FORMATS)}.")
    algebra = description.named_algebra(arguments.algebra, arguments.settings)
    print(description.properties(algebra), end="\n\n")
    print(description.multiplication_table(algebra, arguments.rows))
    if arguments.draw:
        path = arguments.draw.expanduser()
        description.draw_table(algebra, path)
        print(f"\nWrote {path}.")


if __name__ == "__main__":
    main()
