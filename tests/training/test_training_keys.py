"""The keys of a training study: the optimiser, its schedule, dropout, losses and augmentation."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss
from support.cells import TASKS, cell
from support.commands import composed_run
from support.generated import raw_test
from support.own_code import BOWL, LR, START, STEPS, Bowl, bowl, own_optimiser
from support.processes import stopped

import cstar_experiments as cs
from cstar_experiments.algebras import BlockDiagonal, Matrices
from cstar_experiments.errors import InputError
from cstar_experiments.layers.dropout import coarse_mask, keep_mask
from cstar_experiments.nets import SubmodelMLP, submodel_loss
from cstar_experiments.nets.convolutional_submodels import SubmodelCNN
from cstar_experiments.records.weights import load_weights
from cstar_experiments.settings import Settings
from cstar_experiments.tasks.parts.augmentation import augmented
from cstar_experiments.tasks.parts.scores import disagreement, probability_scores


@dataclass(frozen=True, kw_only=True)
class OwnKeys(Settings):
    weight_decay: float = 0.25


class OwnDecay(Bowl):
    settings_type = OwnKeys


def descended(optimiser):
    def step(carry, _):
        updates, state = optimiser.update(jax.grad(bowl)(carry[0]), carry[1], carry[0])
        return (carry[0] + updates, state), None

    return jax.lax.scan(step, (START, optimiser.init(START)), length=STEPS)[0][0]


WARM_COSINE = optax.join_schedules(
    [optax.linear_schedule(LR / 3, LR, 2), optax.cosine_decay_schedule(LR, STEPS - 3)], [3]
)


@pytest.mark.parametrize(
    ("keys", "reference"),
    [
        ("weight_decay=0.5", optax.chain(optax.add_decayed_weights(0.5), optax.adam(LR))),
        (
            "optimizer=adamw weight_decay=0.5 schedule=cosine warmup_steps=3",
            optax.adamw(WARM_COSINE, weight_decay=0.5),
        ),
        (
            "optimizer=sgd optimizer.momentum=0.5 clip_norm=2 schedule=linear",
            optax.chain(
                optax.clip_by_global_norm(2), optax.sgd(optax.linear_schedule(LR, 0, STEPS), 0.5)
            ),
        ),
        ("_target_: optax.lion", optax.lion(LR, weight_decay=0)),
        ("{_target_: optax.adabelief, learning_rate: '${lr}'}", optax.adabelief(LR)),
        (
            "_target_: optax.chain\n"
            "_args_: [{_target_: optax.clip, max_delta: 1}, {_target_: optax.sgd}]",
            optax.chain(optax.clip(1), optax.sgd(LR)),
        ),
    ],
)
def test_the_steps_are_optaxs(cstar, keys, reference):
    record = cs.run(*BOWL, *(own_optimiser(keys) if "_target_" in keys else keys.split()))
    np.testing.assert_allclose(
        load_weights(record.folder)["params"]["w"], descended(reference), 1e-5
    )
    assert (record.metrics["seen"], record.metrics["parameters"]) == (STEPS, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "_target_: optax.sign_sgd",
        "{_target_: optax.noisy_sgd, key: 0, eta: 0.1}",
        "_target_: optax.lbfgs",
    ],
)
def test_any_optimisers_state_goes_through_a_checkpoint(cstar, text):
    cell = *BOWL, *own_optimiser(text), "clip_norm=1", "checkpoint_seconds=0", "curve_points=2"
    stopped(composed_run(*cell), 4)
    resumed, unbroken = cs.run(*cell), cs.run(*cell, "runs_dir=unbroken")
    assert "Resuming at step 4" in cstar.errors() and resumed.metrics["loss"] < bowl(START)
    np.testing.assert_equal(load_weights(resumed.folder), load_weights(unbroken.folder))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{_target_: optax.scale, step_size: -0.1}", "would climb the loss"),
        ("{_target_: optax.adam, learning_rate: 0.5}", "lr sets it"),
        ("{_target_: optax.adam, beta: 0.5}", "unexpected keyword argument 'beta'"),
        ("_target_: optax.adamm", "optimizer is optax.adamm, which cannot be imported"),
        ("b1: 0.9", "needs a _target_"),
    ],
)
def test_a_wrong_optimiser_is_refused(cstar, text, message):
    assert message in cstar.refused(*BOWL, *own_optimiser(text))


@pytest.mark.parametrize(("typed", "decay"), [((), 0.25), (("weight_decay=0.5",), 0.5)])
def test_a_key_that_a_task_declares_is_not_applied_by_the_loop_too(cstar, typed, decay):
    record = cs.run(*BOWL, f"task={__name__}.OwnDecay", *typed)
    assert record.config["weight_decay"] == decay
    found = load_weights(record.folder)["params"]["w"]
    np.testing.assert_allclose(found, descended(optax.adam(LR)), 1e-5)


def test_init_from_goes_on_from_a_runs_weights_wherever_it_lies(cstar):
    sgd = *BOWL, "optimizer=sgd", "clip_norm=1"
    first = cs.run(*sgd, "steps=3")
    second = cs.run(*sgd, "steps=5", f"init_from={first.folder}")
    whole = cs.run(*sgd)
    np.testing.assert_equal(load_weights(second.folder), load_weights(whole.folder))
    first.folder.rename("moved (1)")
    assert cs.run(*sgd, "steps=5", "init_from=moved (1)").folder == second.folder
    assert cs.run(*sgd, "steps=5", f"init_from={whole.folder}").metrics["seen"] == 13
    assert "whose net is another" in cstar.refused("init_from=moved (1)")


def test_weights_for_other_fourier_features_are_no_start(shared_run):
    start = f"init_from={shared_run(*cell('PictureFitting')).folder}"
    assert composed_run(*cell("PictureFitting", start)).config["init_from"]
    with pytest.raises(InputError, match="other Fourier features"):
        composed_run(*cell("PictureFitting", start, "seed=1"))


def keys_of(task):
    """Values that are not the task's own."""
    if task == "NBody":  # Its nets have none of the usual keys.
        return ["rotate=true", "huber_delta=0.1", "own_scalars=false"]
    if task == "Sets":
        return ["nonlinearity=silu", "loss=huber"]
    keys = ["dropout=0.1", "nonlinearity=silu"]
    keys.append("loss=squared" if task == "PictureFitting" else "loss=huber")
    takes_pictures = task.endswith(("ication", "Sensitivity", "Sharing", "Images", "TurnedDigits"))
    return keys + ["augment=[flip,shift,rotate]", "input_dropout=0.2"] * takes_pictures


@pytest.mark.parametrize("task", TASKS)
def test_each_key_reaches_each_tasks_loss(task, data_dir):
    usual = composed_run(*cell(task)).task
    typed = composed_run(*cell(task, *keys_of(task))).task.settings

    def program(**changes):
        made = type(usual)(replace(usual.settings, **changes), data_dir)
        params = jax.eval_shape(made.init, jax.random.key(0))
        batch = jax.tree.map(lambda rows: rows[0], made.batches(0, 1))
        return str(jax.make_jaxpr(made.loss)(params, made.data(), batch, jax.random.key(0)))

    keys = [key.split("=")[0] for key in keys_of(task)]
    assert len({program(), *(program(**{k: getattr(typed, k)}) for k in keys)}) == 1 + len(keys)


@pytest.mark.parametrize(
    "task", [pytest.param(t, marks=[pytest.mark.slow] * (t != "Classification")) for t in TASKS]
)
def test_a_study_resumes_bit_for_bit(cstar, task):
    loop = "optimizer=adamw weight_decay=0.1 schedule=cosine warmup_steps=2 clip_norm=1"
    study = cell(task, *loop.split(), *keys_of(task), "wandb.mode=disabled")
    stopped(composed_run(*study, "checkpoint_seconds=0"), 3)
    resumed, unbroken = cs.run(*study), cs.run(*study, "runs_dir=unbroken")
    assert "Resuming at step 3 of 12" in cstar.errors()
    assert (resumed.metrics, resumed.history()) == (unbroken.metrics, unbroken.history())
    np.testing.assert_equal(load_weights(resumed.folder), load_weights(unbroken.folder))


def passes(net, x):
    rng, key = np.random.default_rng(0), jax.random.key(1)
    shapes = jax.eval_shape(net.init, key, x)
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape) / 2, shapes)

    def loss(params):
        outputs = net.apply(params, x, rngs={"dropout": key})
        return submodel_loss(outputs.diagonal**2, outputs)

    return jax.tree.leaves(jax.jit(jax.value_and_grad(loss))(params))


@pytest.mark.parametrize(
    ("build", "methods"),
    [
        (partial(SubmodelMLP, BlockDiagonal([2, 1, 2]), (12, 6, 4, 3)), ("column", "folded")),
        # The column method takes its thin route here.
        (partial(SubmodelMLP, Matrices(5), (12, 6, 9, 8, 1)), ("column",)),
        (partial(SubmodelCNN, BlockDiagonal([3, 2]), (4, 3, 1), (6, 4, 2)), ("column",)),
    ],
)
def test_the_methods_agree_with_dropout_and_tanh(build, methods):
    x = np.random.default_rng(1).normal(size=(5, 7, 12))
    with jax.enable_x64():
        definition, *others = (
            passes(build(method, activation=jnp.tanh, dropout=0.3), x)
            for method in ("literal", *methods)
        )
    for other in others:
        for found, expected in zip(other, definition, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-10)


def test_dropout_drops_a_submodels_own_hidden_units():
    net, x = SubmodelMLP(Matrices(2), (3, 50, 1), "literal", dropout=0.25), np.ones((2, 40, 3))
    params = jax.jit(net.init)(jax.random.key(0), x)
    (mask,) = masks = net.masks(jax.random.key(1), 40)
    outputs = jax.jit(lambda: net.run(net.apply(params, 40, method="prepare"), x, masks))()
    first, second = (np.asarray(params["params"][f"size2_layer{n}_kernel"])[0] for n in (0, 1))
    own, other = (first[0, row] @ x[0, 0] for row in (0, 1))
    own = np.where(own > 0, own, own / 100) * mask[0]
    expected = own @ second[0, 0, 0] + other @ second[0, 0, 1]
    np.testing.assert_allclose(outputs.diagonal[0, :, 0], expected, atol=1e-5)


@pytest.mark.parametrize("mask", [keep_mask, coarse_mask])
def test_a_mask_drops_its_share_of_values_each_on_its_own(mask):
    many = np.asarray(mask(jax.random.key(0), 0.25, (20_001,)))
    both = (many[1:] == 0) & (many[:-1] == 0)
    found = (many == 0).mean(), both.mean(), many.mean()
    assert found == pytest.approx((0.25, 0.25**2, 1), abs=0.01)


def test_augmentation_moves_pictures_as_documented():
    picture = np.zeros((16, 24, 1), np.float32)
    picture[7, 20] = 1
    batch = np.tile(picture, (600, 1, 1, 1))

    def centres(move):
        moved = np.asarray(jax.jit(partial(augmented, moves=[move]))(batch, key=jax.random.key(0)))
        places = np.einsum("bhw,ahw->ba", moved[..., 0], np.indices((16, 24)))
        return places / moved.sum((1, 2, 3))[:, None]

    assert set(map(tuple, centres("flip"))) == {(7, 20), (7, 3)}
    assert set(map(tuple, centres("shift"))) == {
        (r, c) for r in range(5, 10) for c in range(17, 24)
    }
    rows, columns = (centres("rotate") - [7.5, 11.5]).T
    angles = np.degrees(np.arctan2(rows, columns) - np.arctan2(-0.5, 8.5))
    assert [angles.min(), angles.max()] == pytest.approx([-15, 15], abs=1)


def test_the_scores_of_probabilities_are_their_definitions():
    rng = np.random.default_rng(0)
    logits, truth = 2 * rng.normal(size=(300, 4, 5)), rng.integers(5, size=300)
    p = softmax(logits[:, 0], axis=1)
    gap = 0
    for low in np.arange(15) / 15:
        within = (low < p.max(1)) & (p.max(1) <= low + 1 / 15)
        gap += abs((p.max(1) - (p.argmax(1) == truth))[within].sum()) / 300
    expected = {"nll": log_loss(truth, p), "calibration_error": gap}
    assert probability_scores(logits[:, 0], truth) == pytest.approx(expected)
    pairs = [(a != b).mean() for a, b in combinations(logits.argmax(2).T, 2)]
    assert disagreement(logits) == pytest.approx(np.mean(pairs))


def test_under_cross_entropy_a_run_reports_its_ensembles_likelihood(shared_run):
    keys = cell("Classification", "loss=cross_entropy", "init=standard", "val_size=50")
    record, (x, y) = shared_run(*keys), raw_test(0)
    logits = cs.load(record).outputs(x)
    assert record.metrics["nll"] == pytest.approx(log_loss(y, softmax(logits.mean(0), 1)), 1e-4)
    assert record.metrics["disagreement"] == disagreement(logits.swapaxes(0, 1)) > 0
    assert record.metric("val_nll") == ("val", "lower")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dropout=1", "dropout is 1, but should be less than 1"),
        ("dropout=0.1 depth=1", "dropout has no effect"),
        ("nonlinearity=tanh slope=0.2", "slope has no effect"),
        ("nonlinearity=than", "nonlinearity is 'than'"),
        ("augment=[crop]", "should be 'flip', 'shift' or 'rotate'"),
        ("experiment=table4 augment=flip", "augment has no effect"),
        ("experiment=operators loss=cross_entropy", "'huber' or 'relative'"),
        ("experiment=table5 schedule=cosine lr_decay=0.5", "lr_decay has no effect"),
        ("steps=5 warmup_steps=5", "only 5 steps"),
        ("optimizer=adamm", "Did you mean 'adam"),
        ("init_from=absent", "absent is not a finished run"),
    ],
)
def test_a_wrong_key_is_refused(cstar, arguments, message):
    assert message in cstar.refused(*arguments.split())
