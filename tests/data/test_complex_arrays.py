"""Arrays of complex numbers train and predict with their phases."""

import json

import flax.linen as nn
import numpy as np
import pytest
from support.commands import composed_run

import cstar_experiments as cs
from cstar_experiments.cli import predict
from cstar_experiments.errors import InputError

KEYS = ("experiment=algebras", "algebra=complex", "dataset.path=z.npz", "wandb.mode=disabled")


def tones(count, shape=(6,), seed=0):
    """Tiny tones that turn one way or the other. Real parts and moduli are alike in both."""
    rng = np.random.default_rng(seed)
    labels, phases = rng.integers(2, size=count), rng.uniform(0, 2 * np.pi, (count, 1))
    z = 1e-4 * np.exp(1j * (phases + np.arange(np.prod(shape))))
    return np.where(labels[:, None], z, z.conj()).reshape(count, *shape), labels


@pytest.mark.parametrize("shape", [(6,), (2, 3), (4, 4, 3)])
def test_an_item_is_divided_by_one_real_factor(cstar, shape):
    z, labels = tones(200, shape)
    np.savez("z.npz", x_train=z, y_train=labels, x_test=z[:9] * 1j, y_test=labels[:9])
    parts = composed_run(*KEYS).task.parts
    items = parts.data.splits.first.train.items
    np.testing.assert_allclose(items.view(np.complex64).reshape(z.shape), 1e4 * z, atol=1e-6)
    np.testing.assert_array_equal(parts.model.description.inputs.prepare(z), items)


def test_a_convolutional_net_packs_each_complex_number_as_one_element(cstar):
    z, labels = tones(200, (2, 2))
    np.savez("z.npz", x=z, y=labels)
    model = composed_run(*KEYS, "model=cstar_conv", "width=2").task.parts.model
    first_inputs = []

    def keep(call, arguments, options, context):
        if context.module.name == "layer_0" and context.method_name == "__call__":
            first_inputs.append(arguments[0])
            raise StopIteration
        return call(*arguments, **options)

    with nn.intercept_methods(keep), pytest.raises(StopIteration):
        model.net.apply({}, model.description.inputs.prepare(z[:1]))
    np.testing.assert_allclose(
        first_inputs[0][0, 0, 0] @ np.array([1, 1j]), 1e4 * z[0].ravel(), atol=1e-6
    )


@pytest.mark.slow
def test_a_net_learns_from_phases_and_predicts_on_complex_arrays(cstar):
    z, labels = tones(300)
    np.savez("z.npz", x=z.astype(np.complex64), y=labels)
    record = cs.run(*KEYS, "width=8", "steps=150", "lr=1e-2", "batch_size=32")
    assert "complex numbers" in cstar.errors() and record.metrics["accuracy"] > 0.95
    net, (new, truth) = cs.load(record), tones(20, seed=1)
    assert net.predict(new).tolist() == truth.tolist() == (1 - net.predict(new.conj())).tolist()
    np.save("new.npy", new)
    cstar.output()
    predict.main([str(record.folder), "new.npy"])
    found = [json.loads(line)["class"] for line in cstar.output().splitlines()]
    assert found == list(map(str, truth))
    for wrong, message in [
        (new * 1e4, "These values reach"),
        (new + complex(0, np.nan), "finite numbers"),
        (np.stack([new.real, new.imag], -1), "takes examples of shape"),
    ]:
        with pytest.raises(InputError, match=message):
            net.predict(wrong)


def test_what_would_lose_a_phase_is_refused(cstar):
    z, labels = tones(200)
    np.savez("z.npz", x=z, y=labels)
    assert "Leave dataset.scaling out" in cstar.refused(*KEYS, "dataset.scaling=columns")
    np.savez("z.npz", x=z.real, y=z[:, 0])
    assert "labels of type complex128" in cstar.refused(*KEYS)
