"""Any text as ASCII that every LaTeX engine compiles, with no package."""

import unicodedata

from tabulate import LATEX_ESCAPE_RULES

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SIGNS = "pm times cdot surd leq geq approx neq infty to"
_MATHS = {
    **dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", _GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITALS.split(), strict=True)),
    **dict(zip("±×·√≤≥≈≠∞→", _SIGNS.split(), strict=True)),
}
_LETTERS = dict(
    zip("ßæÆøØłŁœŒı", ["ss", "ae", "AE", "o", "O", "l", "L", "oe", "OE", "i"], strict=True)
)
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))
_KNOWN = {
    **LATEX_ESCAPE_RULES,
    # After \\ or a rule, LaTeX would read [ as an option and * as a star; | prints as a dash.
    **{"[": "{[}", "*": "{*}", "|": r"\textbar{}"},
    **{sign: rf"$\{name}$" for sign, name in _MATHS.items()},
    **{letter: rf"{{\{name}}}" for letter, name in _LETTERS.items()},
    **{"ο": "o", "−": "$-$", "–": "--", "—": "---", "…": r"\dots{}", "°": r"$^\circ$"},
    **{"²": "$^2$", "³": "$^3$", "‘": "`", "’": "'", "“": "``", "”": "''"},
}


def latex_text(text: str) -> str:
    r"""A character that the standard fonts lack is written as its code.

    >>> print(latex_text("ε-café 猫"))
    $\varepsilon$-caf\'{e} (U+732B)
    """
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in _KNOWN or " " <= character <= "~":
        return _KNOWN.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"
