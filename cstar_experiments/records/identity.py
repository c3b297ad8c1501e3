"""When two runs are the same: from a run's config, data and revision to its folder's name."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

#: Under this key, a config lists its keys that hold their earlier value; see `settings.added`.
IMPLIED = "implied"
#: The same for keys that were added before configs had that list.
EARLIER_BEHAVIOUR: dict[str, Any] = {"keep_best": False, "min_steps": 0, "val_views": 0}


def flatten(config: Mapping[str, Any], implied: bool = False) -> dict[str, Any]:
    """A config under the keys that one types: `algebra`, `algebra.degree`, `lr`.

    Lists become tuples. Keys at their earlier value are left out, unless `implied`.
    """
    left_out = {IMPLIED, *(() if implied else config.get(IMPLIED, ()))}
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if key in left_out:
            continue
        if isinstance(value, Mapping):
            for inner, item in flatten(value, implied).items():
                flat[key if inner == "name" else f"{key}.{inner}"] = item
        else:
            flat[key] = _hashable(value)
    flat = {key: value for key, value in flat.items() if key not in left_out}
    return {k: v for k, v in flat.items() if implied or (k, v) not in EARLIER_BEHAVIOUR.items()}


def run_name(
    config: Mapping[str, Any],
    fingerprints: Mapping[str, str],
    revision: int,
    names: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """The run's folder: its main settings, then a hash of the arguments and of nothing else.

    Args:
        names: For a user's data, the `telling_names` of its classes, pictures or objects.
    """
    flat = flatten(config)
    words = [flat[key] for key in ("experiment", "dataset", "model", "algebra") if key in flat]
    if "submodels" in flat:
        words.append(f"d{flat['submodels']}")
    words = [re.sub(r"\W+", "_", str(word), flags=re.ASCII)[:32] for word in words]
    hashed = [flat, dict(fingerprints), revision]
    if names:
        hashed.append(dict(names))
    return "-".join([*words, f"seed{flat['seed']}", digest(hashed)])


def telling_names(names: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each data set's names, unless they only count its classes, as its fingerprint does.

    >>> telling_names({"digits": ("0", "1"), "pets": ("cat", "dog")})
    {'pets': ['cat', 'dog']}
    """
    counting = {dataset: list(map(str, range(len(own)))) for dataset, own in names.items()}
    return {dataset: list(own) for dataset, own in names.items() if list(own) != counting[dataset]}


def revision_of(task_type: type) -> int:
    """Rises with the `revision` of the class or of any of its bases; 1 while all are at 1."""
    return 1 + sum(vars(kind).get("revision", 1) - 1 for kind in task_type.mro())


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _hashable(value: Any) -> Any:
    value = list(value.items()) if isinstance(value, Mapping) else value
    return tuple(_hashable(item) for item in value) if isinstance(value, list | tuple) else value
