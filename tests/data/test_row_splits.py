"""Which rows go where, on tables drawn at random."""

import numpy as np
import pandas as pd
import pytest
from support.commands import composed_run
from support.drawn_tables import drawn_table, nearest_neighbour_lead
from support.patients import FORMER
from support.saved_tables import load, pair

from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import Purpose, load_labelled
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.data.sampling import Strata, sample

RNG = np.random.default_rng(0)


def splits_of(path, val_size=0, **keys):
    dataset = LabelledDataset(name="custom", path=path, **{"target": "label"} | keys)
    return Splits.read(dataset, path, Purpose(val_size))


@pytest.mark.parametrize("seed", range(40))
def test_a_sample_has_each_class_in_proportion_and_each_group_nearly(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(50, 2000)
    strata = Strata(
        *(rng.choice(n, size, p=rng.dirichlet([0.5] * n)) for n in rng.integers(1, 60, 2))
    )
    chosen = sample(strata, count := int(rng.integers(1, size)))
    assert len(set(chosen)) == count
    for labels, slack in zip(strata, (1, 3), strict=True):
        found = np.bincount(labels[chosen], minlength=labels.max() + 1)
        assert abs(found - np.bincount(labels) * count / size).max() < slack


def test_fifty_small_sites_give_their_rare_class_to_every_split(tmp_path):
    frame = pd.DataFrame({"x": RNG.normal(size=1000), "site": np.arange(1000) // 20})
    frame.assign(label=np.arange(1000) % 20 < 2).to_csv(tmp_path / "t.csv", index=False)
    splits = splits_of(tmp_path / "t.csv", 0.125, group="site")
    (part,) = splits.parts()
    assert np.bincount(splits.labels[part.test]).tolist() == [180, 20]
    assert np.bincount(splits.labels[part.val]).tolist() == [90, 10]
    assert set(np.bincount(splits.owners[part.test])) == {4}
    assert np.bincount(splits.labels[splits.sample(part.train, 100)]).tolist() == [90, 10]


def test_no_split_of_coin_flips_can_be_learnt(tmp_path):
    """A nearest neighbour remembers all that a net could. Its leads add up to chance."""
    leads = []
    for seed in range(40):
        frame, keys = drawn_table(seed)
        frame.to_csv(path := tmp_path / f"{seed}.csv", index=False)
        splits = splits_of(path, 0.2, **keys)
        (part,), x = splits.parts(), splits.items()
        for rows in (part.test, part.val):
            leads.append(nearest_neighbour_lead(x, splits.labels, part.train, rows))
            shares = np.bincount(splits.labels[rows], minlength=3) / len(rows)
            assert abs(shares - np.bincount(splits.labels, minlength=3) / len(x)).max() < 0.06
        assert set(splits.labels[part.train]) == set(splits.labels)
    assert max(leads) < 3.5 and abs(np.mean(leads)) < 0.5


@pytest.mark.parametrize("shape", [(5,), (6, 6), (1,)])
def test_copies_in_an_array_stay_on_one_side(tmp_path, shape):
    x, y = RNG.normal(size=(100, *shape)), RNG.integers(0, 2, 100)
    np.savez(tmp_path / "a.npz", x=np.r_[x, x], y=np.r_[y, y])
    splits = splits_of(tmp_path / "a.npz", 0.25, target=None)
    (part,), firsts = splits.parts(), splits.items().reshape(200, -1)[:, 0]
    assert [len(set(firsts[rows])) for rows in (part.train, part.val, part.test)] == [60, 20, 20]


def test_a_few_discrete_inputs_are_trained_and_scored_in_every_combination(tmp_path):
    frame = pd.DataFrame(RNG.integers(0, 2, (400, 3)), columns=[*"abc"])
    data = load(tmp_path / "t.csv", frame.assign(again=frame.a, label=frame.a ^ frame.b))
    assert [len(np.unique(split.items, axis=0)) for split in (data.train, data.test)] == [8, 8]


def test_the_visits_of_a_patient_stay_together(tmp_path):
    frame = pd.DataFrame({"height": RNG.normal(size=60), "label": RNG.integers(0, 2, 60)})
    frame = frame.assign(patient_id=RNG.integers(0, 10**6, 60)).loc[np.arange(240) % 60]
    data = load(tmp_path / "t.csv", frame.assign(pulse=RNG.normal(size=240)))
    assert not set(data.train.items[:, 0, 0, 0]) & set(data.test.items[:, 0, 0, 0])


def test_overlap_of_a_users_splits_is_said_before_training_and_beside_the_score(cstar, tmp_path):
    frame, _ = drawn_table(0, plain=True)
    (folder := tmp_path / "data").mkdir()
    pair(folder, frame[:100], frame[70:120])
    keys = "dataset.target=label", "steps=1", "width=2", "depth=1", "curve_points=1"
    (record,) = cstar.train(f"dataset.path={folder}", *keys)
    printed, said = cstar._capsys.readouterr(), "30 of 50 test rows are also training rows"
    assert said in printed.err and said in printed.out and said in record.notes[0]


@pytest.mark.parametrize(
    "label", [np.arange(200) // 100, np.arange(200) / 7], ids=["classes", "values"]
)
def test_test_size_samples_a_sorted_test_split(tmp_path, label):
    frame = pd.DataFrame({"x": RNG.normal(size=200), "label": label})
    pair(tmp_path, frame, frame.assign(x=-frame.x))
    splits = splits_of(tmp_path)
    scored = splits.parts(test_size=100)[0].test - 200
    assert len(scored) == 100 and 40 <= (scored < 100).sum() <= 60 and splits.is_revised


@pytest.mark.parametrize("name", ["t.csv", "a.npz"])
def test_nothing_is_fitted_to_the_validation_rows(tmp_path, name):
    x, y = RNG.normal([0, 900], [1, 50], (100, 2)), RNG.normal(5, 2, 100)
    pd.DataFrame(x, columns=["a", "b"]).assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    np.savez(tmp_path / "a.npz", x=x, y=y)
    splits = splits_of(tmp_path / name, 0.5, target="label" if name == "t.csv" else None)
    train = splits.parts()[0].train
    for values in (splits.items()[train], splits.labels[train]):
        np.testing.assert_allclose(values.mean(0), 0, atol=1e-5)
        np.testing.assert_allclose(values.std(0), 1, atol=1e-5)


def test_a_corrected_sample_changes_the_hash_and_a_sound_one_does_not(tmp_path):
    """These are the names that release 0.1.0 gave."""
    drawn_table(0, plain=True)[0].to_csv(path := tmp_path / "t.csv", index=False)

    def name(*keys):
        data = f"dataset.path={path}", "dataset.target=label"
        return composed_run(*data, *FORMER.split(), *keys).folder.name[-12:]

    assert name() == "085312a0439a" and name("test_size=30", "train_size=90") == "6b022123f63b"
    assert name("partition=shared") != "041fa50c8204" and name("val_size=0.2") != "bfc18b0f3da8"


def test_a_built_in_set_is_split_as_published(data_dir):
    assert load_labelled(LabelledDataset(name="digits"), data_dir).fingerprint == "2dac5077a02784df"
