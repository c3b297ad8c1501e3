"""Elements and products as people write them: `1/2 i - k`, `i*j`, `i^2`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from cstar_experiments.algebras.base import AlgebraError

NAME = r"[^\W²]+"
_PRODUCT = re.compile(rf"({NAME})\s*(?:[*·⋅×]\s*({NAME})|\^\s*2|\*\*\s*2|²)")
# The exponent is lazy, so that 2e1 is twice e1 wherever e1 is a basis element.
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)??"


def read_product(text: str) -> tuple[str, str] | None:
    """The two factors in `i*j` or `i^2`."""
    match = _PRODUCT.fullmatch(text.strip())
    return (match[1], match[2] or match[1]) if match else None


class Reader:
    """Reads sums of multiples of `basis`. A bare number is that multiple of `unit`."""

    def __init__(self, basis: Sequence[str], unit: str | None) -> None:
        self._basis, self._unit = list(basis), unit
        self._index = {name: k for k, name in enumerate(basis)}
        words = "|".join(re.escape(name) for name in basis if not name.isdigit()) or "(?!)"
        self._term = re.compile(
            rf"\s*([+-]?)\s*(?:({_NUMBER})\s*(?:/\s*({_NUMBER}))?\s*(?:[*·⋅×](?=\s*\w))?)?\s*"
            rf"({words})?\s*(?:/\s*({_NUMBER}))?\s*(?=[+-]|$)"
        )

    def index(self, name: str) -> int:
        if name not in self._index:
            raise AlgebraError(f"'{name}' is not in the basis ({self._listing()})")
        return self._index[name]

    def element(self, text: str) -> dict[int, float]:
        """The non-zero coordinates."""
        if text in self._index:
            return {self._index[text]: 1.0}
        if not text.strip():
            raise AlgebraError("a value is missing; write 0 for zero")
        terms: dict[int, float] = {}
        plain, position = re.sub("[−–]", "-", text.strip()), 0
        while position < len(plain):
            match = self._term.match(plain, position)
            if not match or not (match[2] or match[4]):
                raise AlgebraError(
                    f"cannot read '{text}' as a sum of multiples of the basis "
                    f"({self._listing()}), in the manner of '0.5 a - 2/3 b'"
                )
            sign, factor, divisor, name, last_divisor = match.groups()
            below = float(divisor or 1) * float(last_divisor or 1)
            value = float(sign + (factor or "1")) / below if below else math.inf
            if not math.isfinite(value):
                raise AlgebraError(f"'{text}' is not finite")
            if value:
                k = self.index(name or self._unit or "1")
                terms[k] = terms.get(k, 0.0) + value
            position = match.end()
        return {k: value for k, value in terms.items() if value}

    def _listing(self) -> str:
        listed = ", ".join(self._basis[:16])
        return f"{listed}, ..." if len(self._basis) > 16 else listed


def write_element(coordinates: np.ndarray, basis: Sequence[str]) -> str:
    """The inverse of `Reader.element`, to three digits.

    >>> write_element(np.array([0.5, 0, -1, 2]), "1ijk")
    '0.5 - j + 2 k'
    """
    text = ""
    for k in np.flatnonzero(coordinates).tolist():
        size = f"{abs(coordinates[k]):.3g}"
        term = basis[k] if size == "1" else size if basis[k] == "1" else f"{size} {basis[k]}"
        if coordinates[k] < 0:
            text += f" - {term}" if text else f"-{term}"
        else:
            text += f" + {term}" if text else term
    return text or "0"
