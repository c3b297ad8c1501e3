"""Users' own code: importing what a config names, and a digest that changes when it is edited."""

import ast
import importlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.util import resolve_name as absolute_name
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, ModuleType
from typing import Any

import psutil

from cstar_experiments.errors import InputError
from cstar_experiments.records.identity import digest

#: Code from these counts by its name. Their versions are in the record.
LIBRARIES = ("cstar_experiments", "flax", "jax", "optax", "builtins", "functools")
_INSTALLED = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]
#: The text of each of the user's modules when it was imported.
_TEXTS: dict[ModuleType, bytes] = {}


def look_in(folders: Iterable[Path]) -> None:
    """Lets `imported` find modules in these folders, after the installed ones."""
    sys.path += [place for folder in folders if (place := str(folder.absolute())) not in sys.path]


def imported(key: str, path: str) -> Any:
    """What the config's `key` names. Modules that were edited since their import are read again,
    or the old code would run under the new digest."""
    loaded = set(sys.modules)
    thing = _resolved(key, path)
    modules = _own_modules(thing)
    if any(_edited(module) for module in modules if module.__name__ in loaded):
        for module in modules:
            del sys.modules[module.__name__]
            # Bytecode counts as current if the source has the same size and second.
            Path(module.__cached__).unlink(missing_ok=True)
        thing = _resolved(key, path)
    _TEXTS.update({m: _text(m) for m in _own_modules(thing) if m not in _TEXTS})
    return thing


def targets_in(config: Any) -> Iterator[Mapping[str, Any]]:
    """The mappings with a `_target_`, at any depth."""
    if isinstance(config, Mapping) and "_target_" in config:
        yield config
    if isinstance(config, Mapping | list):
        for item in config.values() if isinstance(config, Mapping) else config:
            yield from targets_in(item)


def is_outside(thing: Any) -> bool:
    return getattr(thing, "__module__", "builtins").split(".")[0] not in LIBRARIES


def source_digest(thing: Any) -> str:
    """Of its module and the user's modules that this imports, without comments and layout."""
    texts = [_normalised(_TEXTS.get(module) or _text(module)) for module in _own_modules(thing)]
    typed = list(definition(thing, set())) if thing.__module__ == "__main__" else []
    return digest([sorted(texts), typed])


def _resolved(key: str, path: str) -> Any:
    look_in([Path()])
    importlib.invalidate_caches()
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(
            f"{key} is {path}, which cannot be imported ({error}). Write module.Name, for a "
            "module that is installed, in the current folder, or in the --config-dir; for a "
            "trained net, name its folder with --code, or code= in Python."
        ) from error


def _own_modules(thing: Any) -> list[ModuleType]:
    home = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    names = {home}
    if names == {"__main__"}:
        names = {part for part in definition(thing, set()) if part in sys.modules}
    packages = {home.split(".")[0]}
    found: dict[str, ModuleType] = {}
    while names:
        name = names.pop()
        module, package = sys.modules.get(name), name.split(".")[0]
        file = Path(getattr(module, "__file__", None) or "")
        if (
            not module
            or name in found
            or file.suffix != ".py"
            or package in ("__main__", *LIBRARIES)
        ):
            continue
        if package in packages or not any(map(file.is_relative_to, _INSTALLED)):
            found[name] = module
            names |= _imports(_TEXTS.get(module) or _text(module), module.__package__)
    return list(found.values())


@cache
def _imports(text: bytes, package: str | None) -> set[str]:
    names = set()
    for node in ast.walk(_parsed(text)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = absolute_name("." * node.level + (node.module or ""), package)
            names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return names


@cache
def _normalised(text: bytes) -> str:
    return ast.unparse(_parsed(text))


def _parsed(text: bytes) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:  # An edit since the import, which importing again will report.
        return ast.Module([], [])


def _text(module: ModuleType) -> bytes:
    file = Path(str(module.__file__))
    return file.read_bytes() if file.exists() else b""


def _edited(module: ModuleType) -> bool:
    if module in _TEXTS:
        return _TEXTS[module] != _text(module)
    # The user imported it, at some time since this process began.
    return Path(str(module.__file__)).stat().st_mtime > psutil.Process().create_time()


def definition(thing: Any, seen: set[int]) -> Iterator[str]:
    """What defines a class of a notebook or a script, which has no file that is its code alone:
    the compiled code and the values that it refers to, and the modules of all else."""
    if isinstance(thing, ModuleType):
        yield thing.__name__
    elif isinstance(thing, CodeType):
        yield repr((thing.co_code, thing.co_names))
        for constant in thing.co_consts:
            yield from definition(constant, seen)
    elif isinstance(thing, dict | list | tuple | set | frozenset):
        items = thing.items() if isinstance(thing, dict) else thing
        for item in sorted(items, key=repr) if isinstance(thing, set | frozenset) else items:
            yield from definition(item, seen)
    elif hasattr(thing, "tolist") and not inspect.isclass(thing):
        yield digest(repr(thing.tolist()))
    elif isinstance(thing, str | int | float | complex | bytes | Path | None):
        yield repr(thing)
    elif id(thing) not in seen:
        seen.add(id(thing))
        for part in _parts(thing):
            yield from definition(part, seen)


def _parts(thing: Any) -> list[Any]:
    wrappers = ("__wrapped__", "fget", "func", "args", "keywords")
    if not inspect.isclass(thing) and any(hasattr(thing, name) for name in wrappers[:3]):
        return [getattr(thing, name, None) for name in wrappers]
    if getattr(thing, "__module__", None) != "__main__":
        module = sys.modules.get(getattr(thing, "__module__", ""))
        return [module, getattr(thing, "__qualname__", None)]
    if inspect.isfunction(thing):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, used]
    skipped = ("__firstlineno__", "__doc__", "__static_attributes__", "__slotnames__")
    members = {k: v for k, v in getattr(thing, "__dict__", {}).items() if k not in skipped}
    return [getattr(thing, "__bases__", type(thing)), members]


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]
