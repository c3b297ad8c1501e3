"""Optax's transformations do what Optax documents, or are refused with the true cause."""

import inspect
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib
from support.cells import cell
from support.commands import composed_run
from support.own_code import Bowl, own_optimiser
from support.processes import stopped

import cstar_experiments as cs
from cstar_experiments.errors import InputError
from cstar_experiments.records.weights import load_weights
from cstar_experiments.training.task import Results

STEPS, LR = 7, 0.01
LAYER = (f"task={__name__}.Layer", f"steps={STEPS}", f"lr={LR}", "wandb.mode=disabled")
LAYER += ("curve_points=1",)
START = {"params": {"kernel": np.float32([[3, -2], [0.5, 2]]), "bias": np.float32([2, -1])}}
KERNEL_ALONE = {"params": {"kernel": True, "bias": False}}
KERNEL_MASK = "{params: {kernel: true, bias: false}}"
UPHILL = "{_target_: optax.sgd, learning_rate: 0.005}"


def quartic(weights):
    return sum(((w - 1) ** 4).sum() for w in jax.tree.leaves(weights))


class Layer(Bowl):
    """The bowl over a kernel and a bias, scored by its height."""

    def init(self, key):
        return jax.tree.map(jnp.asarray, START)

    def loss(self, params, data, batch, key):
        return quartic(params)

    def curve_point(self, params, data):
        return {"height": quartic(params)}

    def results(self, params, data):
        return Results(self.curve_point(params, data))


def optax_loop(optimiser, *extras, loss=quartic, start=START, steps=STEPS):
    """The last weights and state, in the loop of Optax's manual."""

    def step(carry, _):
        weights, state = carry
        value, grad = jax.value_and_grad(loss)(getattr(weights, "fast", weights))
        offered = {"value": value, "grad": grad, "value_fn": loss, "obj_fn": loss}
        offered["grad_fn"] = lambda weights, _: jax.grad(loss)(weights)
        updates, state = optimiser.update(grad, state, weights, **{k: offered[k] for k in extras})
        return (optax.apply_updates(weights, updates), state), None

    start = jax.tree.map(jnp.asarray, start)
    return jax.lax.scan(step, (start, optimiser.init(start)), length=steps)[0]


def last(*arguments, **options):
    return optax_loop(*arguments, **options)[0]


def averaged(optimiser):
    weights, state = optax_loop(optimiser)
    return contrib.schedule_free_eval_params(state, weights)


def averaged_kernel():
    found = averaged(contrib.schedule_free_sgd(LR))["params"]["kernel"]
    return {"params": START["params"] | {"kernel": found}}


def assert_trains_to(expected, *overrides):
    record = cs.run(*LAYER, *overrides)
    found = load_weights(record.folder)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 2e-4), found, expected)
    heights = record.metrics["height"], record.history()[-1]["height"]
    np.testing.assert_allclose(heights, quartic(expected), 1e-2, 1e-6)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (
            "_target_: optax.contrib.schedule_free_adamw",
            "",
            lambda: averaged(contrib.schedule_free_adamw(LR)),
        ),
        ("_target_: optax.polyak_sgd", "", lambda: last(optax.polyak_sgd(LR), "value")),
        (
            "_target_: optax.adafactor",
            "weight_decay=0.1",
            lambda: last(optax.adafactor(LR, weight_decay_rate=0.1)),
        ),
        (
            f"{{_target_: optax.adamw, mask: {KERNEL_MASK}}}",
            "weight_decay=0.5",
            lambda: last(optax.adamw(LR, weight_decay=0.5, mask=KERNEL_ALONE)),
        ),
        slow(
            "_target_: optax.partition\nparam_labels: {params: {kernel: free, bias: fixed}}\n"
            "transforms: {free: {_target_: optax.contrib.schedule_free_sgd}, "
            "fixed: {_target_: optax.set_to_zero}}",
            "",
            averaged_kernel,
        ),
        slow(
            f"_target_: optax.chain\n_args_: [{{_target_: optax.add_decayed_weights, mask: "
            f"{KERNEL_MASK}}}, {{_target_: optax.adamw, weight_decay: 0}}]",
            "weight_decay=5",
            lambda: last(optax.chain(optax.add_decayed_weights(5, KERNEL_ALONE), optax.adam(LR))),
        ),
        slow("_target_: optax.contrib.muon", "", lambda: last(contrib.muon(LR))),
        slow("_target_: optax.scale_by_rprop", "", lambda: last(optax.rprop(LR))),
        slow(
            "_target_: optax.contrib.sophia",
            "",
            lambda: last(contrib.sophia(LR, weight_decay=0), "obj_fn"),
        ),
        slow(
            "{_target_: optax.lookahead, fast_optimizer: {_target_: optax.sgd}, sync_period: 3, "
            "slow_step_size: 0.5}",
            "",
            lambda: (
                last(
                    optax.lookahead(optax.sgd(LR), 3, 0.5),
                    start=optax.LookaheadParams.init_synced(START),
                ).slow
            ),
        ),
        slow(  # The last of the odd number of steps goes uphill, and does not count.
            f"{{_target_: optax.contrib.sam, optimizer: {{_target_: optax.sgd}}, "
            f"adv_optimizer: {UPHILL}}}",
            "",
            lambda: last(contrib.sam(optax.sgd(LR), optax.sgd(0.005)), steps=STEPS - 1),
        ),
        slow(
            f"{{_target_: optax.contrib.sam, optimizer: {{_target_: optax.sgd}}, "
            f"adv_optimizer: {UPHILL}, opaque_mode: true}}",
            "",
            lambda: last(contrib.sam(optax.sgd(LR), optax.sgd(0.005), opaque_mode=True), "grad_fn"),
        ),
        slow(
            "{_target_: optax.contrib.mechanize, base_optimizer: {_target_: optax.sgd}, "
            "s_init: 0.01}",
            "weight_decay=5",
            lambda: last(
                contrib.mechanize(optax.sgd(LR), s_init=0.01),
                loss=lambda w: quartic(w) + 2.5 * optax.tree.norm(w, squared=True),
            ),
        ),
        slow(
            "_target_: optax.lbfgs",
            "weight_decay=5",
            lambda: last(
                optax.lbfgs(LR),
                *("value", "grad", "value_fn"),
                loss=lambda w: quartic(w) + 2.5 * optax.tree.norm(w, squared=True),
            ),
        ),
        slow(
            "{_target_: optax.MultiSteps, opt: {_target_: optax.polyak_sgd}, every_k_schedule: 2}",
            "",
            lambda: last(optax.MultiSteps(optax.polyak_sgd(LR), 2), "value"),
        ),
    ],
)
def test_the_stored_and_scored_weights_are_optaxs(cstar, text, keys, expected):
    assert_trains_to(expected(), *own_optimiser(text), *keys.split())


def optimisers_without_further_arguments():
    for module in (optax, contrib):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            taken = inspect.signature(function).parameters
            needed = {key for key, one in taken.items() if one.default is one.empty}
            own_test = name.startswith(("_", "scale_by", "schedule_free", "sophia", "lbfgs"))
            if "learning_rate" in taken and needed <= {"learning_rate"} and not own_test:
                yield f"{module.__name__}.{name}", function


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(optimistic_adam|Specifying a key)")
def test_every_whole_optimiser_of_optax_takes_its_own_steps(cstar):
    for target, function in optimisers_without_further_arguments():
        undecayed = {"weight_decay": 0.0}
        given = (
            undecayed if undecayed.keys() <= inspect.signature(function).parameters.keys() else {}
        )
        expected = last(optax.with_extra_args_support(function(LR, **given)), "value")
        assert_trains_to(expected, *own_optimiser(f"_target_: {target}"))
        shutil.rmtree("conf")


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (
            "{_target_: optax.contrib.differentially_private_aggregate, _args_: [1, 0.1, 0]}",
            "",
            "each example's own gradient",
        ),
        (
            f"{{_target_: optax.masked, inner: {{_target_: optax.sgd}}, mask: {KERNEL_MASK}}}",
            "",
            "climb the loss in params/bias.",
        ),
        ("{_target_: optax.adamw, mask: {kernel: true}}", "", "params/bias, params/kernel"),
        ("_target_: optax.rprop", "schedule=cosine", "follows no schedule"),
        ("{_target_: optax.polyak_sgd, max_learning_rate: 2}", "", "max_learning_rate out"),
        (
            "{_target_: optax.adafactor, weight_decay_rate: 0.2}",
            "weight_decay=0.1",
            "Both weight_decay and",
        ),
        (
            "_target_: optax.chain\n"
            "_args_: [{_target_: optax.add_decayed_weights}, {_target_: optax.adamw}]",
            "weight_decay=0.1",
            "applied by both",
        ),
        (
            "_target_: optax.chain\n"
            "_args_: [{_target_: optax.scale_by_adam}, {_target_: optax.keep_params_nonnegative}]",
            "",
            "works on the finished step",
        ),
        ("{_target_: optax.constant_schedule, value: 1}", "", "not an Optax transformation"),
        (
            "{_target_: optax.flatten, inner: {_target_: optax.contrib.schedule_free_sgd}}",
            "",
            "has changed their tree",
        ),
        ("_target_: optax.contrib", "", "not a function"),
        slow(
            "{_target_: optax.MultiSteps, opt: {_target_: optax.scale, step_size: -1}, "
            "every_k_schedule: 4}",
            "",
            "would climb the loss",
        ),
    ],
)
def test_what_the_loop_cannot_run_is_refused_with_its_cause(cstar, text, keys, message):
    assert message in cstar.refused(*LAYER, *own_optimiser(text), *keys.split())


def own_muon(learning_rate):
    return contrib.muon(learning_rate)


@pytest.mark.parametrize(
    ("task", "target"),
    [
        ("Classification", "optax.contrib.muon"),
        ("PackedImages", "optax.contrib.muon"),  # Its biases have two axes, and its kernels three.
        ("Classification", f"{__name__}.own_muon"),
    ],
)
def test_muon_is_refused_where_it_would_miss_the_kernels(cstar, task, target):
    with pytest.raises(InputError, match="Give muon_weight_dimension_numbers"):
        composed_run(*cell(task), *own_optimiser(f"_target_: {target}"))


def kernel_axes(params):
    """A matrix for each coordinate of the algebra."""
    axes = contrib.MuonDimensionNumbers(reduction_axis=-2, output_axis=-1)
    return jax.tree.map_with_path(
        lambda path, _: axes if path[-1].key == "kernel" else None, params
    )


@pytest.mark.slow
def test_muon_trains_an_algebras_kernels_once_it_knows_their_axes(cstar):
    text = "_target_: optax.contrib.muon\nmuon_weight_dimension_numbers: "
    text += f"{{_target_: {__name__}.kernel_axes, _partial_: true}}"
    keys = *cell("PackedImages", "steps=1", "curve_points=1"), "wandb.mode=disabled"
    record = cs.run(*keys, *own_optimiser(text))
    start = composed_run(*keys).task.init(jax.random.key(0))
    trained = load_weights(record.folder)
    step = trained["params"]["layer_1"]["kernel"] - start["params"]["layer_1"]["kernel"]
    # Newton and Schulz's iteration brings the singular values near one; Adam's would be larger.
    assert 0.5 < np.linalg.norm(step[0], 2) / record.config["lr"] < 1.5


@pytest.mark.slow
def test_schedule_free_resumes_from_the_weights_that_it_trains(cstar):
    keys = *LAYER, *own_optimiser("_target_: optax.contrib.schedule_free_sgd")
    keys += ("checkpoint_seconds=0", f"curve_points={STEPS}")
    stopped(composed_run(*keys), 4)
    assert_trains_to(averaged(contrib.schedule_free_sgd(LR)), *keys[len(LAYER) :])
    assert "Resuming at step 4" in cstar.errors()


@pytest.mark.parametrize(
    ("target", "keys", "released", "kept"),
    [
        ("optax.adafactor", "", "72ea9fd9ca78", True),
        ("optax.adafactor", "weight_decay=0.1", "2fdd7ed67b88", False),
        slow("optax.contrib.schedule_free_sgd", "", "fdb6c9ccef4c", False),
        slow("optax.lbfgs", "", "d40401e8f9f5", True),
        slow("optax.lbfgs", "clip_norm=1", "1970afa5f1c7", False),
    ],
)
def test_only_a_corrected_run_has_a_new_hash(cstar, target, keys, released, kept):
    run = composed_run(*cell("Universality"), *own_optimiser(f"_target_: {target}"), *keys.split())
    assert run.folder.name.endswith(released) == kept
