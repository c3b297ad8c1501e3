"""Checks jaxtyping's shapes on every call of the package's functions. mypy checks the types."""

import ast
import functools
import inspect
import sys
from importlib.machinery import PathFinder, SourceFileLoader

import numpy as np
from jaxtyping import AbstractArray, Shaped, jaxtyped

KINDS = {"Bool", "Float", "Inexact", "Int"}


def checked(function):
    """Checks after the call, so that a function's own message for a wrong shape comes first."""
    signature = inspect.signature(function)
    shapes = {
        name: Shaped[np.ndarray, hint.dim_str]
        for name, hint in function.__annotations__.items()
        if inspect.isclass(hint) and issubclass(hint, AbstractArray)
    }

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        values = signature.bind(*args, **kwargs).arguments | {"return": result}
        with jaxtyped("context"):
            for name in (name for name in shapes if name in values):
                # NumPy arrays and tracers stand for each other, so only the shape is looked at.
                found = np.shape(values[name])
                if not all(isinstance(length, int) for length in found):
                    continue  # jax.export has left a length open.
                if not isinstance(np.broadcast_to(0, found), shapes[name]):
                    wanted = shapes[name].dim_str
                    raise TypeError(f"{function.__name__}: {name} is {found}, not '{wanted}'")
        return result

    return wrapper


class Loader(SourceFileLoader):
    """jaxtyping's own hook wraps every function, which slows tracing, and it checks first."""

    def get_code(self, name):
        source = self.get_data(self.path)
        if b"jaxtyping" not in source:
            return super().get_code(name)
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and _has_shapes(node):
                call = ast.parse("__import__('support').shape_checks.checked", mode="eval").body
                for part in ast.walk(call):
                    ast.copy_location(part, node)
                node.decorator_list.append(call)
        return compile(tree, self.path, "exec")


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("cstar_experiments.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = Loader(name, spec.origin)
        return spec


def install():
    sys.meta_path.insert(0, Finder)


def _has_shapes(function):
    hints = [
        function.returns,
        *(a.annotation for a in function.args.args + function.args.kwonlyargs),
    ]
    return any(isinstance(h, ast.Subscript) and getattr(h.value, "id", "") in KINDS for h in hints)
