"""A user's tasks and optimiser."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np

from cstar_experiments.settings import Settings
from cstar_experiments.training.task import Cost, Results, Task

START, STEPS, LR = np.array([[3.0, -2.0], [0.5, 1.0]], np.float32), 8, 0.1
BOWL = ("task=support.own_code.Bowl", f"steps={STEPS}", f"lr={LR}", "wandb.mode=disabled")


class Bowl(Task):
    """Descends Σ (w − 1)⁴, and counts its steps in a collection that is not trained."""

    settings_type = Settings

    def __init__(self, settings, data_dir):
        self.settings, self.steps, self.fingerprints = settings, settings.steps, {}

    def cost(self):
        return Cost(1, 1)

    def init(self, key):
        return {"params": {"w": jnp.asarray(START)}, "batch_stats": {"seen": jnp.int32(0)}}

    def data(self):
        return None

    def loss(self, params, data, batch, key):
        return bowl(params["params"]["w"]), {
            "batch_stats": {"seen": params["batch_stats"]["seen"] + 1}
        }

    def curve_point(self, params, data):
        return {}

    def results(self, params, data):
        return Results({"seen": params["batch_stats"]["seen"]})


def bowl(w):
    return ((w - 1) ** 4).sum()


def own_optimiser(text):
    Path("conf/optimizer").mkdir(parents=True)
    Path("conf/optimizer/own.yaml").write_text(text)
    return "--config-dir", "conf", "optimizer=own"


MINE = """
import math
from dataclasses import replace
from cstar_experiments.nets import SubmodelMLP
import jax.numpy as jnp
from cstar_experiments.tasks.classification import Classification
from choices import NAME

class Subclass(Classification):
    def network(self):
        return super().network().clone(activation=getattr(jnp, NAME))

class Late(Classification):
    def __init__(self, settings, data_dir):
        super().__init__(settings, data_dir)
        self.net = self.net.clone(activation=getattr(jnp, NAME))

class Inverted(Classification):
    def data(self):
        images, labels = super().data()
        return 255 - images, labels

class Reinverted(Inverted):
    def predictor(self, params):
        stock = super().predictor(params)
        return replace(stock, outputs=lambda x: stock.outputs(255 - x))

class Shallow(Classification):
    def network(self):
        return SubmodelMLP(self.algebra, (math.prod(self.shape), self.classes))
"""
