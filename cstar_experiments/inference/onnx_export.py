"""A finished run's classifier or regressor as an ONNX graph, with its input scaling inside."""

import json
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun

from cstar_experiments.errors import InputError, RunError
from cstar_experiments.inference.loading import Trained, as_trained
from cstar_experiments.inference.onnx_inputs import encoded, item_shape, typical_items
from cstar_experiments.layers.tracing import plain_operations
from cstar_experiments.records.files import writing
from cstar_experiments.tasks.parts.labelled import LabelledModel
from cstar_experiments.tasks.parts.predictors import Rows

#: The graph is compared with the run on so many items. Scores may differ by this share of the
#: largest, or of 1.
CHECKED_ITEMS, TOLERANCE = 3, 1e-4


def export_onnx(trained: Trained, submodel: int | None, path: Path) -> tuple[int, ...]:
    """Writes the graph from raw items to `trained.scores`. Returns the shape of one item."""
    model = trained.model
    if not isinstance(model, LabelledModel) or trained.has_own_predictor:
        raise InputError(
            f"{trained.record.folder} is not one of our classifiers or regressors of images or "
            "rows, so it has no ONNX export. cstar-predict can use it."
        )
    inputs = model.description.inputs
    shape = (*model.set_shape, *item_shape(inputs))
    has_groups = isinstance(trained.predictor, Rows) and trained.predictor.groups
    if submodel is None and (has_groups or len(model.description.labels) > 1):
        raise InputError("Each group or data set has its own sub-models. Choose with --submodel.")
    if not find_spec("jax2onnx"):
        raise RunError("An ONNX export needs the extra `onnx`: make setup EXTRAS=onnx.")

    items = typical_items(inputs, (CHECKED_ITEMS, *shape))
    raw = items[..., 0] + 1j * items[..., 1] if inputs.is_complex else items
    # ONNX Runtime computes in float32, and so does a CPU, whatever the run's `precision`.
    with jax.default_device(jax.devices("cpu")[0]):
        expected = trained.scores(raw, submodel=submodel)
        scores = _traced_scores(trained, model, submodel, shape)
        try:
            graph = _converted(scores, shape, _metadata(trained, model, submodel))
            found = _evaluated(graph, items)
        except Exception as error:  # The converter and the runtime raise many kinds.
            cause = str(error).partition("\n")[0][:300]
            raise RunError(f"jax2onnx cannot convert this net: {cause}") from error
    if not np.allclose(found, expected, rtol=0, atol=TOLERANCE * max(abs(expected).max(), 1)):
        raise RunError("The converted graph does not give this net's scores, so it was not saved.")
    with writing(path, trained.record.folder) as file:
        file.write(graph)
    return shape


def _traced_scores(
    trained: Trained, model: LabelledModel, submodel: int | None, shape: tuple[int, ...]
) -> Callable[[Array], Array]:
    """From a batch of raw items to their scores, by replaying a trace of one item.

    The converter replaces JAX's and Flax's functions while it traces, so none of ours may run then.
    """
    inputs, target = model.description.inputs, model.description.target

    def scores(item: Array) -> Array:
        members = item.reshape(-1, *item_shape(inputs))
        x = jax.vmap(lambda member: encoded(inputs, member))(members)
        (outputs,) = net(x.reshape(1, *model.set_shape, *inputs.shape))
        mean = _shares(trained, len(outputs), submodel) @ outputs
        return mean * np.array(target.scale) + np.array(target.mean) if target else mean

    with as_trained(trained.record), plain_operations():
        net = model.on_encoded(jax.device_put(trained.params))
        trace = jax.make_jaxpr(scores)(np.zeros(shape, np.float32))
    return jax.vmap(lambda item: jaxpr_as_fun(trace)(item)[0])


def _shares(trained: Trained, count: int, submodel: int | None) -> np.ndarray:
    """Each sub-model's weight in `scores`, which is the mean of some of them."""
    each_alone = np.eye(count, dtype=np.float32)[:, None]
    return replace(trained.predictor, outputs=lambda _: each_alone).scores(None, submodel)[0]


def _metadata(trained: Trained, model: LabelledModel, submodel: int | None) -> dict[str, str]:
    """The labels of the output's columns, and the names of the input's, as JSON."""
    classes = trained.classes
    if submodel is not None and len(model.description.labels) > 1:
        dataset = trained.record.details["submodels"][submodel]["dataset"]
        classes = list(model.description.labels[dataset])
    columns = model.description.inputs.columns
    lists = {"classes": classes, "columns": list(columns.names) if columns else []}
    return {key: json.dumps(np.array(names).tolist()) for key, names in lists.items() if names}


def _converted(
    scores: Callable[[Array], Array], shape: tuple[int, ...], metadata: dict[str, str]
) -> bytes:
    import jax2onnx
    import onnx

    graph = jax2onnx.to_onnx(
        scores, [("batch", *shape)], input_names=["x"], output_names=["scores"]
    )
    onnx.helper.set_model_props(graph, metadata)
    return graph.SerializeToString()


def _evaluated(graph: bytes, items: np.ndarray) -> np.ndarray:
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return session.run(["scores"], {"x": items.astype(np.float32)})[0]
