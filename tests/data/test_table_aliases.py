import pytest

from cstar_experiments.algebras.base import AlgebraError
from cstar_experiments.algebras.table_files import load_algebra

DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
LONG_SUMS = f"table: [&row [&sum {'i + ' * 9999}i{', *sum' * 99}]{', *row' * 99}]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("table: &t\n  i*i: -1\n  table: *t\n", r"Line 3: the alias \*t is inside the block"),
        ("&all {i*i: -1, table: *all}", r"the alias \*all is inside"),
        (DOUBLING, "aliases written out, the table is over 16 MiB"),
        (LONG_SUMS, "aliases written out"),
        ("table: " + "[" * 500 + "]" * 500, "nested more than 32 deep"),
    ],
    ids=["loop", "whole file", "doubling", "long sums", "nesting"],
)
def test_an_endless_table_is_refused(tmp_path, text, cause):
    (tmp_path / "loop.yaml").write_text(text)
    with pytest.raises(AlgebraError, match=f"loop.yaml: .*{cause}"):
        load_algebra(tmp_path / "loop.yaml")


def test_an_alias_may_repeat_an_entry(tmp_path):
    (tmp_path / "c.yaml").write_text("basis: [1, i]\ntable: [[1, &i i], [*i, -1]]")
    constants = load_algebra(tmp_path / "c.yaml").structure_constants()
    assert constants.tolist() == [[[1, 0], [0, 1]], [[0, 1], [-1, 0]]]
