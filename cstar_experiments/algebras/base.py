"""The interface that every algebra implements."""

from abc import ABC, abstractmethod

from jax import Array
from jax.typing import ArrayLike


class AlgebraError(ValueError):
    """An algebra that cannot be built, or an operation that it does not have."""


class Algebra(ABC):
    """An element is an array whose last axis holds `dim` coordinates; other axes broadcast."""

    dim: int

    #: Digest of a table read from a user's file. It takes the file's place in a run's identity.
    fingerprint: str | None = None

    @property
    @abstractmethod
    def unit(self) -> Array:
        """The identity element."""

    @abstractmethod
    def mul(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The product ab."""

    @abstractmethod
    def star(self, a: ArrayLike) -> Array:
        """The involution a*."""

    @abstractmethod
    def norm(self, a: ArrayLike) -> Array:
        """The C*-norm ‖a‖."""
