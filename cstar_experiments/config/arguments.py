"""Between what users type and Hydra: quoting their paths, and explaining its errors."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigSource
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from cstar_experiments import temporary
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.settings import cache_dir

CONFIGS = "pkg://cstar_experiments.conf"
MULTIRUN = ("-m", "--multirun")
#: Keys that the config files set for the entry point, and that nobody needs to type.
INTERNAL = {"algebra_name", "derived", "task", "trial", "tuned", "hydra", "_target_"}
#: With Triton's kernels, JAX before 0.12 cannot compile the noncommutative net's products for a GPU
#: unless it autotunes, nor EGNN and the message-passing MLP.
_WITHOUT_TRITON = {
    "xla_gpu_enable_triton_gemm": "false",
    "xla_disable_hlo_passes": "triton-softmax-rewriter",
}


def set_environment() -> None:
    """JAX reads these when it is imported, and launchers pass them on to their workers."""
    defaults = {
        # Workers and the process that plans their sweep may share a GPU.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_COMPILATION_CACHE_DIR": str(cache_dir() / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.05",
        # Otherwise they would all write to one file of XLA's autotuning results.
        "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    if find_spec("jax_plugins") and version("jax") < "0.12":
        for flag, value in _WITHOUT_TRITON.items():
            if flag not in (flags := os.environ.get("XLA_FLAGS", "")):
                os.environ["XLA_FLAGS"] = f"{flags} --{flag}={value}".strip()


def parsed(argv: Sequence[str]) -> Namespace:
    return get_args_parser().parse_intermixed_args(argv)


def prepared(argv: Sequence[str]) -> list[str]:
    """The arguments as Hydra needs them: the overrides together, then the flags."""
    given = parsed(argv)
    flags = [word for word in argv if word not in given.overrides]
    overrides = [_quoted(word, given.multirun) for word in given.overrides]
    for override in overrides:
        _check_group_choice(override)
    # A table has another task and another grid than pictures have.
    if any(word.startswith("dataset.group=") for word in overrides):
        overrides = [
            f"{word}_table" if word == "experiment=sharing" else word for word in overrides
        ]
    if given.multirun and (given.cfg or given.info):
        overrides = [first for word in overrides for first in _first_value(word)]
        flags = [flag for flag in flags if flag not in MULTIRUN]
    elif "hydra/sweeper=optuna" in overrides and not given.multirun:
        raise InputError("hydra/sweeper=optuna needs -m.")
    return overrides + flags


@contextmanager
def explained() -> Iterator[None]:
    """Surrounds composing, and turns the errors of Hydra and OmegaConf into ours."""
    header = ConfigSource._get_header_dict
    # Hydra would miss a file's first line, `# @package _global_`, behind a byte-order mark.
    unmarked = staticmethod(lambda text: header(text.removeprefix("\ufeff")))
    try:
        with temporary.attribute(ConfigSource, "_get_header_dict", unmarked):
            yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if error.options:
            raise unknown(group, name, error.options) from error
        raise InputError(str(error).split("\nConfig search path")[0].strip()) from error
    except OverrideParseException as error:
        raise InputError(
            f"Cannot read the argument {error.override}. Write key=value, with no spaces; a value "
            "with spaces or symbols needs two sets of quotes, as in \"key='a b'\"."
        ) from error
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if re.search(r"Could not override '\w+@experiment", str(error)):
            raise InputError(
                "The experiment's file must begin with '# @package _global_'."
            ) from error
        cause = error.__cause__
        node = getattr(cause, "parent_node", None)
        if str(error).startswith("Could not override") and isinstance(node, DictConfig):
            typed = str(error).split("'")[1]
            prefix = str(getattr(cause, "full_key", "")).rpartition(".")[0]
            keys = [f"{prefix}.{key!s}".lstrip(".") for key in node if key not in INTERNAL]
            raise unknown("key", typed, keys) from error
        raise InputError(str(error).split("\n    full_key")[0].strip()) from error
    except ValueError as error:
        if not str(error).startswith("Config group override must be"):
            raise
        raise InputError(
            "A config group takes the name of one of its files, and not null, a number or a "
            "boolean. A name that looks like one needs two sets of quotes, as in \"group='1'\"."
        ) from error


@cache
def group_files(group: str) -> tuple[str, ...]:
    """The names of the package's files in a config group; none if there is no such group."""
    folder = files("cstar_experiments.conf") / group
    found = [file.name for file in folder.iterdir()] if folder.is_dir() else []
    return tuple(sorted(name.removesuffix(".yaml") for name in found if name.endswith(".yaml")))


def _check_group_choice(override: str) -> None:
    """Hydra's own error for `dataset=null` names neither the group nor its choices."""
    key, _, values = override.lstrip("+").partition("=")
    if key.startswith("~") or "null" not in values.lower().split(","):
        return
    if not (choices := group_files(key.replace(".", "/"))):
        return
    message = f"{key} cannot be null. Leave it out, or name one of its files"
    if key.startswith("hydra"):  # Most of these files come with Hydra and its plugins.
        raise InputError(f"{message}.")
    raise InputError(f"{message}: {', '.join(choices)}.")


def _first_value(text: str) -> list[str]:
    """Hydra shows one config, so a sweep is shown at its first values."""
    override = OverridesParser.create().parse_override(text)
    if not override.is_sweep_override():
        return [text]
    if not override.is_discrete_sweep():
        print(f"# The sweep also sets {text}.")
        return []
    first = next(override.sweep_string_iterator(), "null")
    print(f"# Of {text}, this shows {first}.")
    return [f"{override.get_key_element()}={first}"]


def _quoted(argument: str, multirun: bool) -> str:
    key, _, value = argument.partition("=")
    if not key.endswith((".path", "_dir", "init_from")) or value in ("null", ""):
        return argument
    if value[0] in "'\"" and value[-1] == value[0]:
        return argument
    swept = multirun and not key.endswith("_dir") and not Path(value).expanduser().exists()
    texts = [str(Path(text).expanduser()) for text in (value.split(",") if swept else [value])]
    return f"{key}=" + ",".join(QuotedString(text, Quote.single).with_quotes() for text in texts)
