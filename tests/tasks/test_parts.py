"""Every experiment is a choice of parts."""

import inspect
import pkgutil
import re

import jax
import jax.numpy as jnp
import pytest
from support.cells import TASKS, cell
from support.commands import composed_run
from support.generated import raw_test
from support.paths import ROOT

import cstar_experiments as cs
from cstar_experiments import tasks
from cstar_experiments.errors import InputError
from cstar_experiments.tasks.parts.composed import ComposedTask, DataPart, ModelPart, Scorer
from cstar_experiments.tasks.parts.submodel_task import SubmodelTask
from cstar_experiments.training.task import Task

#: Their methods are abstract, or defaults that are there to be replaced.
INTERFACES = (Task, DataPart, ModelPart, Scorer)


def classes():
    for found in pkgutil.walk_packages(tasks.__path__, "cstar_experiments.tasks."):
        for kind in vars(pkgutil.resolve_name(found.name)).values():
            is_its_own = inspect.isclass(kind) and kind.__module__ == found.name
            if is_its_own and issubclass(kind, INTERFACES) and kind not in INTERFACES:
                yield kind


@pytest.mark.parametrize("kind", list(classes()))
def test_no_class_overrides_a_working_method(kind):
    for base in kind.mro()[1:]:
        if base not in INTERFACES and issubclass(base, INTERFACES):
            methods = {name for name, value in vars(base).items() if inspect.isfunction(value)}
            assert methods & vars(kind).keys() <= {"__init__", *base.__abstractmethods__}


def test_no_experiment_derives_from_another():
    experiments = [kind for kind in classes() if kind.__name__ in TASKS]
    assert len(experiments) == len(TASKS)
    assert all(kind.__bases__ in ((ComposedTask,), (SubmodelTask,)) for kind in experiments)


@pytest.mark.parametrize("name", ["ConvolutionalClassification", "Sensitivity", "Sharing"])
def test_a_subclass_of_any_task_with_submodels_may_have_its_own_network(name, data_dir):
    stock = composed_run(*cell(name)).task

    class Own(type(stock)):
        def network(self):
            return super().network().clone(activation=jnp.sin)

    assert Own(stock.settings, data_dir).parts.model.net.activation is jnp.sin


def test_the_manuals_task_trains_and_loads(own, cstar):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    own(
        plain=re.search(r"```python\n(.*?)```", page, re.DOTALL)[1],
        experiment__plain="# @package _global_\ntask: plain.Plain\nlr: 1e-2\nsteps: 200",
    )
    (record,) = cstar.train(
        "--config-dir=conf", "experiment=plain", "dataset=mnist", "test_size=100"
    )
    x, y = raw_test(0)
    assert (cs.load(record).predict(x) == y).mean() == record.metrics["accuracy"] > 0.9


@pytest.mark.parametrize("keys", [["PictureFitting"], ["Sharing", "coupling=fedavg"]])
@pytest.mark.slow
def test_a_subclasss_loss_is_never_ignored(keys, data_dir):
    stock = composed_run(*cell(*keys)).task

    class Summed(type(stock)):
        def loss(self, params, data, batch, key):
            return sum(leaf.sum() for leaf in jax.tree.leaves(params))

    class Differentiated(Summed):
        loss_and_grad = Task.loss_and_grad

    def gradients(kind):
        task, key = kind(stock.settings, data_dir), jax.random.key(0)
        params = jax.tree.map(jnp.zeros_like, jax.eval_shape(task.init, key))
        batch = jax.tree.map(lambda drawn: drawn[0], task.batches(0, 1))
        return jax.jit(task.loss_and_grad)(params, task.data(), batch, key)[1]

    with pytest.raises(InputError, match="Summed has a `loss` of its own"):
        gradients(Summed)
    assert all((leaf == 1).all() for leaf in jax.tree.leaves(gradients(Differentiated)))
