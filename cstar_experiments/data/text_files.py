"""The text in a user's file."""

import codecs
import math
import re

from charset_normalizer import from_bytes

from cstar_experiments.errors import InputError


def decoded(source: object, stored: bytes, encoding: str | None = None) -> str:
    """Unicode, or else `encoding`, with every kind of line end as \\n.

    The default is what Windows saves in the west. Left free, detection takes it for a neighbour's.
    """
    encodings = ["utf_8", "utf_16", codecs.lookup(encoding or "cp1252").name]
    # By plausibility alone, a short file in UTF-8 may pass for another encoding, or for none.
    matches = from_bytes(stored, threshold=math.inf, cp_isolation=encodings)
    match = min(matches, key=lambda one: not one.encoding.startswith("utf"), default=None)
    if match is None:
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or {encodings[-1]}. Save it as CSV UTF-8, or "
            "name its encoding with dataset.encoding."
        )
    if "\0" in (text := str(match)):
        raise InputError(f"{source} holds NUL characters, so it is damaged, or is not text.")
    return re.sub(r"\r\r?\n|\r", "\n", text.removeprefix("\ufeff"))
