"""Between what users type and Hydra: quoting their paths, and explaining its errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from cstar_experiments.errors import InputError, unknown

MULTIRUN = ("-m", "--multirun")
#: Keys that the config files set for the entry point, and that nobody needs to type.
INTERNAL = {"algebra_name", "task", "trial", "tuned", "hydra", "_target_"}


def prepared(argv: Sequence[str]) -> list[str]:
    """The arguments as Hydra needs them: `-m` first, and paths in quotes."""
    multirun = any(flag in argv for flag in MULTIRUN)
    arguments = [_quoted(word, multirun) for word in argv if word not in MULTIRUN]
    if "hydra/sweeper=optuna" in arguments:
        if not multirun:
            raise InputError("hydra/sweeper=optuna needs -m.")
        # Optuna's default is to minimise, and most of our metrics are accuracies.
        after = arguments.index("hydra/sweeper=optuna") + 1
        if not any(word.startswith("hydra.sweeper.direction=") for word in arguments):
            arguments.insert(after, "hydra.sweeper.direction=maximize")
    return ["-m"] * multirun + arguments


@contextmanager
def explained() -> Iterator[None]:
    """Turns the errors of Hydra and OmegaConf into ours."""
    try:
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
        cause = error.__cause__
        node = getattr(cause, "parent_node", None)
        if str(error).startswith("Could not override") and isinstance(node, DictConfig):
            typed = str(error).split("'")[1]
            prefix = str(getattr(cause, "full_key", "")).rpartition(".")[0]
            keys = [f"{prefix}.{key!s}".lstrip(".") for key in node if key not in INTERNAL]
            raise unknown("key", typed, keys) from error
        raise InputError(str(error).split("\n    full_key")[0].strip()) from error


def _quoted(argument: str, multirun: bool) -> str:
    key, _, value = argument.partition("=")
    if not key.endswith((".path", "_dir")) or key.startswith("-") or value in ("null", ""):
        return argument
    if value[0] in "'\"" and value[-1] == value[0]:
        return argument
    swept = multirun and key.endswith(".path") and not Path(value).expanduser().exists()
    texts = [str(Path(text).expanduser()) for text in (value.split(",") if swept else [value])]
    return f"{key}=" + ",".join(QuotedString(text, Quote.single).with_quotes() for text in texts)
