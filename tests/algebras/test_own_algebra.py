"""Users' multiplication tables, and the command that shows an algebra."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from cstar_experiments import algebras as a
from cstar_experiments.algebras import AlgebraError, assert_laws, load_algebra
from cstar_experiments.cli import algebra as command

QUATERNION = """\
i*i: -1
j*j: -1
k*k: -1
i*j: k
j*i: -k
j*k: i
k*j: -i
k*i: j
i*k: -j
"""
ROWS = """\
basis: [1, i, j, k]
table:
  - [1, i, j, k]
  - [i, -1, k, -j]
  - [j, -k, -1, i]
  - [k, j, -i, -1]
"""
INDENTED = "".join(f"  {line}\n" for line in QUATERNION.splitlines())


@pytest.fixture
def table(tmp_path):
    def write(content):
        path = tmp_path / "my table.YML"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def show(cstar):
    def run(*arguments):
        command.main(list(map(str, arguments)))
        return " ".join(cstar.output().split())

    return run


@pytest.mark.parametrize(
    "content",
    [
        QUATERNION,
        ROWS,
        QUATERNION.replace("\n", " # note\r\n\r\n").encode("utf-8-sig"),
        QUATERNION.encode("utf-16"),
        QUATERNION.replace("*", " · ").replace("-", "−"),
        QUATERNION.replace("i*i", "i^2").replace("j*j", "j²").replace(": k", ": +1.0 * k"),
        QUATERNION.replace("-k", "'k/2 - 3/2 k'") + "1*i: i\ni*j: k\n",
        f"Name: H\nBasis: 1, i, j, k\nTable:\n{INDENTED}",
        f"{QUATERNION}involution:\n  i: -i\n  j*: -j\n  k: -k\n",
    ],
)
def test_a_table_reads_alike_however_it_is_typed(table, content):
    algebra = load_algebra(table(content))
    assert_array_equal(algebra.structure_constants(), a.Quaternion().structure_constants())
    assert algebra.basis == ("1", "i", "j", "k") and algebra.laws == a.Quaternion().laws


def test_laws_are_worked_out_from_the_table(table):
    golden = load_algebra(table("p*p: 1 + p"))
    assert golden.laws.associative and not golden.laws.involutive and golden.splits
    starred = load_algebra(table("p*p: 1 + p\ninvolution: {p: p}"))
    assert starred.norm([0, 1]) == pytest.approx((1 + 5**0.5) / 2)
    with pytest.raises(AlgebraError, match="not positive"):
        load_algebra(table("i*i: -1\ninvolution: {i: i}")).norm([0, 1])
    cross = load_algebra(table("basis: [i, j, k]\n" + QUATERNION.replace("-1", "0")))
    assert_array_equal(cross.mul([1, 2, 3], [4, 5, 6]), np.cross([1, 2, 3], [4, 5, 6]))
    assert not cross.laws.unital and not cross.laws.associative
    for algebra in (golden, starred, cross):
        assert_laws(algebra)


@pytest.mark.parametrize("names", [("0", "1", "2"), ("no", "on", "null")])
def test_a_groups_table_gives_a_group_algebra(table, names):
    rows = "".join(f"\n  - [{', '.join(np.roll(names, -k))}]" for k in range(3))
    group = load_algebra(table(f"basis: [{', '.join(names)}]\ntable:{rows}"), group=True)
    assert group.basis == names
    assert_array_equal(group.table, a.CyclicGroup(3).table)


def test_the_fingerprint_follows_the_products_alone(table):
    prints = [load_algebra(table(t)).fingerprint for t in (QUATERNION, ROWS, "i*i: -1")]
    assert prints[0] == prints[1] != prints[2]
    assert a.TableAlgebra(a.Quaternion().structure_constants()).fingerprint == prints[0]
    assert a.GroupAlgebra([[0, 1], [1, 0]]).fingerprint and not a.CyclicGroup(2).fingerprint


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (QUATERNION.replace("j*i: -k\n", ""), r"incomplete: it lacks j\*i"),
        (QUATERNION + "i*j: -k", r"Line 10: 'i\*j: -k' contradicts line 4"),
        (QUATERNION + "1*i: j", "contradicts 1 being the unit"),
        (QUATERNION.replace("-j", "-q"), "Line 9: cannot read '-q'"),
        (QUATERNION.replace("-j", ""), "Line 9: a value is missing"),
        (QUATERNION.replace("-j", "0,5 j"), "Line 9: cannot read"),
        (QUATERNION.replace("-j", "j/0"), "not finite"),
        (QUATERNION + "involution: {i: i, j: j, k: k}", "involution contradicts the table"),
        (QUATERNION + "involution: {i: -i}", "involution is incomplete"),
        (QUATERNION + "involutoin: {}", "'involutoin' is neither"),
        (QUATERNION.replace(":", " ="), "one product on each line"),
        (ROWS.replace(", -j]", "]"), "Line 4: the table is incomplete"),
        ("e*e: 0", "unclear whether this algebra has a unit"),
        ("i*i: [", "not valid YAML"),
        ("format: 2\ni*i: -1", "format 1 only"),
        (f"basis: [{', '.join(f'e{k}' for k in range(1025))}]", "limit is 1024"),
        ("", "one product on each line"),
        (b"\x89PNG\x00", "not valid YAML"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_faulty_table_is_refused_with_the_cause(table, content, cause):
    with pytest.raises(AlgebraError, match=cause):
        load_algebra(table(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(QUATERNION, r"i\*i is not one of"), ("basis: 1 a\na*a: a", "no inverse")],
)
def test_a_table_that_should_be_a_groups(table, content, cause):
    with pytest.raises(AlgebraError, match=f"Not a group: .*{cause}"):
        load_algebra(table(content), group=True)


def test_the_command_prints_properties_and_the_table(show, table):
    for printed in (show("quaternion"), show(table(ROWS))):
        assert "commutative no associative yes" in printed and "splits into H " in printed
        assert printed.endswith("i i -1 k -j j j -k -1 i k k j -i -1")
    assert "no: it has a nilpotent ideal" in show("algebra=clifford", "algebra.p=0", "r=1")
    assert "2 R + M2(R) + 2 M3(R)" in show("symmetric_group", "degree=4", "--rows", 2)
    assert "clifford p=3 q=0 r=0" in show() and "operators" not in show()


def test_the_command_draws_each_product_in_a_colour_of_its_own(show, tmp_path):
    show("complex", "--draw", tmp_path / "new/table.PNG")
    picture = Image.open(tmp_path / "new/table.PNG")
    one, i, also_i, minus_one = (
        picture.getpixel((picture.width * x, picture.height * y))
        for y in (0.25, 0.85)
        for x in (0.2, 0.9)
    )
    assert i == also_i and len({one, i, minus_one}) == 3 and sum(minus_one) < sum(one)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["quaternions"], "Did you mean 'quaternion'"),
        (["clifford", "s=1"], "Unknown setting of clifford 's'"),
        (["clifford", "3"], "key=value"),
        (["symmetric_group", "degree=9"], "limit is 1024"),
        (["matrix", "size=1000"], "at most 1024"),
        (["custom"], "algebra.path="),
        (["absent.yaml"], "No such file"),
        (["real", "--draw", "table.doc"], "must end in"),
    ],
)
def test_the_command_refuses_with_the_cause(cstar, arguments, cause):
    assert cause in cstar.fails(command.main, arguments)
