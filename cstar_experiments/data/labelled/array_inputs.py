"""From arrays of images or feature vectors to `Examples`, and fitting their scale."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np

from cstar_experiments.data.copies import array_digests
from cstar_experiments.data.labelled.examples import Examples, RawInputs
from cstar_experiments.data.labelled.inputs import Inputs, arranged, fits_float32, in_pairs
from cstar_experiments.data.labelled.keys import PICTURES, LabelledDataset
from cstar_experiments.data.labelled.targets import as_classes, guess_target_kind
from cstar_experiments.data.naming import WORDS, listed
from cstar_experiments.data.scaling import Scaling, moments
from cstar_experiments.data.tables.cells import name_key
from cstar_experiments.data.tables.column_kinds import is_counter, is_monotonic, is_sorted_by
from cstar_experiments.data.tables.columns import Columns
from cstar_experiments.errors import InputError

#: Rows with at least this many columns, mostly of a similar magnitude, are treated as pixels.
_PIXELS = 64
#: One divisor for all columns is enough if each then has a standard deviation above this.
_LEAST_SPREAD = 0.05
#: Values that all lie below this are scaled up.
_TINY = 0.01

#: Splits whose values differ in size by this factor are on different scales.
_SCALES_APART = 8


@dataclass(frozen=True)
class ArrayInputs:
    """The `RawInputs` of arrays."""

    source: object
    #: items × height × width × channels, of all the user's splits. Counters are set to zero.
    items: np.ndarray
    #: The encoding without its scale: the file's layout of an item, and the counter columns.
    unfitted: Inputs
    #: Whether the items are feature vectors, and not images.
    are_rows: bool

    @property
    def layout(self) -> Columns | None:
        return self.unfitted.columns

    @property
    def are_real_rows(self) -> bool:
        return self.are_rows and not self.unfitted.is_complex

    def digests(self) -> np.ndarray:
        return array_digests(self.items)

    def columns(self) -> Iterator[np.ndarray]:
        return iter(self.items.reshape(len(self.items), -1).T)

    def with_columns(self, stored: Columns) -> "ArrayInputs":
        """Checks that a table of pixels has the `stored` columns in order, and returns `self`."""
        assert self.layout
        if list(map(name_key, stored.names)) != list(map(name_key, self.layout.names)):
            raise InputError(f"{self.source} has its pixels in another order than the stored net.")
        return self

    def fitted(self, rows: np.ndarray, scaling: Scaling, remarks: list[str]) -> Inputs:
        """Chooses the scale from the training `rows`.

        Images share one divisor. Feature vectors do too, unless that would leave some columns tiny
        or the target is a value. Then each column is standardised. `dataset.scaling` overrides
        this.
        """
        train = take(self.items, rows)
        if self.unfitted.is_complex:
            remarks.append("complex numbers, with their real and imaginary parts as channels")
            return _keeping_phases(self.source, self.unfitted, train, scaling)
        flat = train.reshape(len(train), -1)
        inputs = _by_one_divisor(self.unfitted, train, self.items, scaling.name is None)
        if scaling.name == "shared" and not self.are_rows:
            return inputs
        if not scaling.name and (not self.are_rows or _are_pixels(flat, inputs, scaling)):
            return inputs
        varies, name = flat.max(0) > flat.min(0), scaling.name
        spreads = flat.std(0, dtype=float)[varies]
        if name or scaling.outputs or (spreads < _LEAST_SPREAD * (inputs.divisor or 1)).any():
            name = scaling.of_columns(self.source, "inputs", flat)
            mean, scale = moments(flat, name)
            inputs = replace(inputs, divisor=None, eight_bit=False, mean=mean, scale=scale)
        # Constant columns are kept under a shared scale: they may be coordinates, which would
        # vary once the data is rotated.
        may_rotate = name in ("shared", "none") or (scaling.own_model and name is None)
        if may_rotate or not self.are_rows:
            return inputs
        unused = np.flatnonzero(~varies).tolist()
        if constant := [column for column in unused if column not in inputs.unused]:
            remarks.append(f"ignored the columns {listed(constant)} (constant)")
        return replace(inputs, unused=unused)

    def encoded(self, inputs: Inputs, remarks: list[str]) -> np.ndarray:
        return inputs.levels(self.items)


def take(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`items[rows]`, with no copy if the rows follow one another."""
    if len(rows) and (np.diff(rows) == 1).all():
        return items[rows[0] : rows[-1] + 1]
    return items[rows]


def array_examples(
    source: object, splits: Mapping[str, Sequence[np.ndarray]], keys: LabelledDataset = PICTURES
) -> Examples:
    """Checks each split's pair of inputs and labels, and returns them as `Examples`.

    `splits` has `train` first, and may have `test` and `val`. Inputs have 2 to 4 axes. Labels are
    numbers, names or one-hot rows. `source` names the data in messages.
    """
    examples = labelled_examples(source, splits, keys, lambda x: array_inputs(source, x, keys))
    inputs, train = examples.inputs, examples.targets[: examples.sizes["train"]]
    assert isinstance(inputs, ArrayInputs)
    if inputs.are_rows and inputs.items.shape[2] > 1 and is_sorted_by(train, not examples.outputs):
        columns = inputs.items[: len(train), 0, :, 0].T
        leaky_columns = [
            str(i) for i, column in enumerate(columns) if is_monotonic(column.astype(float))
        ]
        examples = replace(
            examples, leaky_columns=[i for i in leaky_columns if i not in (keys.keep or ())]
        )
    if counters := inputs.unfitted.unused:
        return examples.with_remarks(
            f"ignored the columns {listed(counters)} (counters)",
            "dataset.keep makes an input of such a column",
        )
    return examples


def labelled_examples(
    source: object,
    splits: Mapping[str, Sequence[np.ndarray]],
    keys: LabelledDataset,
    make_inputs: Callable[[Mapping[str, np.ndarray]], RawInputs],
) -> Examples:
    """Checks the arrays, and reads the labels as classes or values."""
    what = {split: f"The {WORDS[split]} data in {source}" for split in splits}
    pairs = {split: _checked_pair(what[split], *pair) for split, pair in splits.items()}
    y = {split: labels for split, (_, labels) in pairs.items()}
    classes: tuple[str, ...] = ()
    if _are_values(keys, list(y.values())):
        y = _target_values(source, y)
    else:
        y, classes = as_classes(
            source, {split: _class_labels(what[split], y[split]) for split in y}
        )
    return Examples(
        source=source,
        sizes={split: len(labels) for split, labels in y.items()},
        inputs=make_inputs({split: x for split, (x, _) in pairs.items()}),
        targets=np.concatenate(list(y.values())),
        classes=classes,
        label_type=_label_type(pairs["train"][1]),
    )


def array_inputs(
    source: object,
    splits: Mapping[str, np.ndarray],
    keys: LabelledDataset,
    columns: Columns | None = None,
) -> ArrayInputs:
    """Joins the splits' inputs into one array of items × height × width × channels.

    Columns that only count the rows are set to zero. `columns` is given for a table of pixels.
    """
    raw = splits["train"]
    channels = keys.channels or (channel_axis(source, raw.shape[1:]) if raw.ndim == 4 else None)
    x = {split: arranged(source, items, keys.shape, channels) for split, items in splits.items()}
    for split, items in x.items():
        if items.shape[1:] != x["train"].shape[1:]:
            raise InputError(
                f"In {source}, the training images have shape {x['train'].shape[1:]} and the "
                f"{WORDS[split]} images {items.shape[1:]}."
            )
    items, are_rows = np.concatenate(list(x.values())), raw.ndim == 2 and not keys.shape
    if is_complex := np.iscomplexobj(items):
        items, are_rows = in_pairs(items), False
    if keys.keep and not columns and not are_rows:
        held = "complex numbers" if is_complex else "images"
        raise InputError(f"dataset.keep is for rows, and {source} holds {held}.")
    counters = _counter_columns(source, raw, keys.keep or ()) if are_rows else []
    items[:, :, counters] = 0
    check_scales(source, split_like(x, items))
    unfitted = Inputs(
        items.shape[1:],
        columns=columns,
        channels=channels if channels == "first" else None,
        row_shape=keys.shape,
        unused=counters,
        is_complex=is_complex,
    )
    return ArrayInputs(source, items, unfitted, are_rows)


def split_like(splits: Mapping[str, Sized], items: np.ndarray) -> dict[str, np.ndarray]:
    """Cuts the concatenated `items` back into parts with the names and sizes of `splits`."""
    ends = np.cumsum([len(split) for split in splits.values()])[:-1]
    return dict(zip(splits, np.split(items, ends), strict=True))


def _counter_columns(source: object, rows: np.ndarray, kept: Sequence[str]) -> list[int]:
    numbers = list(map(str, range(rows.shape[1])))
    if strange := [name for name in kept if name not in numbers]:
        raise InputError(
            f"dataset.keep names '{strange[0]}', but {source} has columns 0 to {numbers[-1]}."
        )
    # A counter has at least a tenth as many values as there are rows.
    wide = np.flatnonzero(rows.max(0).astype(float) - rows.min(0) + 1 >= len(rows) / 10).tolist()
    return [i for i in wide if str(i) not in kept and is_counter(rows[:, i].astype(float))]


def _by_one_divisor(
    unfitted: Inputs, train: np.ndarray, items: np.ndarray, may_round: bool
) -> Inputs:
    """The encoding that divides by the training items' largest magnitude.

    If `may_round` and all `items` are 8-bit levels, on a scale of 255 or of 1, that scale is the
    divisor, and they are held as uint8.
    """
    if may_round and items.dtype == np.uint8 and train.max() > 1:
        return replace(unfitted, divisor=255)
    peak = float(np.abs(train.astype(np.float32)).max())
    if may_round and (_TINY <= peak <= 1 or peak > 127):
        exact = items.astype(np.float32) * (255 if peak <= 1 else 1)
        if np.abs(exact - exact.round().clip(0, 255)).max() < 0.1:
            return replace(unfitted, divisor=1 if peak <= 1 else 255)
    return replace(unfitted, divisor=peak if 0 < peak < _TINY else max(peak, 1), eight_bit=False)


def _keeping_phases(
    source: object, unfitted: Inputs, train: np.ndarray, scaling: Scaling
) -> Inputs:
    """The encoding that divides complex items by the largest modulus in training."""
    if scaling.name not in (None, "shared"):
        raise InputError(
            f"{source} holds complex numbers, which are all divided by one factor, so that their "
            "phases stay. Leave dataset.scaling out."
        )
    peak = float(np.hypot(train[..., ::2], train[..., 1::2]).max())
    return replace(unfitted, divisor=peak or 1, eight_bit=False)


def _are_pixels(rows: np.ndarray, inputs: Inputs, scaling: Scaling) -> bool:
    if scaling.outputs or rows.shape[1] < _PIXELS:
        return False
    peaks = np.abs(rows).max(0)
    return bool(inputs.eight_bit or np.median(peaks) >= peaks.max() / 2)


def _label_type(labels: np.ndarray) -> str:
    """The Python type of a predicted class. One-hot rows give `int`."""
    if labels.dtype.kind in "SU":
        return "str"
    return "bool" if labels.dtype == bool and labels.ndim == 1 else "int"


def _target_values(source: object, targets: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each split's regression targets, as items × outputs."""
    if any(y.dtype.kind not in "buif" for y in targets.values()):
        raise InputError(f"dataset.predict is values, but the labels in {source} are names.")
    values = {split: y.reshape(len(y), -1).astype(float) for split, y in targets.items()}
    if len({y.shape[1] for y in values.values()}) > 1:
        raise InputError(f"In {source}, the splits differ in their number of targets per example.")
    return values


def _checked_pair(
    what: str, items: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if not 2 <= items.ndim <= 4 or items.dtype.kind not in "buifc" or not items.size:
        raise InputError(
            f"{what} must be numbers with 2 to 4 axes, one example per row; it has shape "
            f"{items.shape} and type {items.dtype}."
        )
    if labels.ndim not in (1, 2) or len(labels) != len(items) or not labels.size:
        raise InputError(f"{what} has {len(items)} images, but labels of shape {labels.shape}.")
    if not (fits_float32(items) and fits_float32(labels)):
        raise InputError(f"{what} holds NaN or infinite values, or ones too large for float32.")
    if labels.dtype.kind not in "buifSU":
        raise InputError(f"{what} has labels of type {labels.dtype}, not numbers or names.")
    return items, labels[:, 0] if labels.shape[1:] == (1,) else labels


def _are_values(keys: LabelledDataset, labels: Sequence[np.ndarray]) -> bool:
    """Whether this is a regression. Whole numbers are classes, unless too few items share each."""
    if keys.predict or any(y.dtype.kind not in "iuf" for y in labels):
        return keys.predict == "values"
    train, *others = labels
    if train.dtype.kind == "f" and (train % 1).any():
        return True
    unseen = not others or not all(np.isin(y, train).all() for y in others)
    return train.ndim == 1 and unseen and guess_target_kind(train) == "values"


def _class_labels(what: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 2:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()):
            raise InputError(
                f"{what} has {labels.shape[1]} labels for each example, which are not one-hot. To "
                "predict each as a number, pass dataset.predict=values."
            )
        return labels.argmax(1)
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise InputError(f"{what} has labels that are not whole numbers or names.")
    if labels.dtype.kind != "S":
        return labels.astype(np.int64 if labels.dtype.kind in "buif" else str)
    try:
        return np.strings.decode(labels, "utf-8")
    except UnicodeError as error:
        raise InputError(f"{what} has labels that are not UTF-8. Save them as str.") from error


def channel_axis(source: object, shape: Sequence[int]) -> str:
    """Guesses from an image's three axes whether its channels are `first` or `last`."""
    first, middle, last = shape
    if last in (1, 3, 4):
        return "last"
    if first in (1, 3) or (first < last and (middle == last or first <= 4 < middle)):
        return "first"
    if first == middle != last or last < min(first, middle):
        return "last"
    raise InputError(
        f"The examples in {source} have shape {tuple(shape)}, and their channels could be on "
        "either end. Say which with dataset.channels=first or dataset.channels=last."
    )


def check_scales(source: object, splits: Mapping[str, np.ndarray]) -> None:
    """Refuses splits of which one was scaled or centred, and another was not."""

    def sizes(items: np.ndarray) -> tuple[np.ndarray, float]:
        sample = items[:: -(-len(items) // 500)].astype(float)
        return np.array([np.abs(sample).max(), np.abs(sample).mean()]), (sample < 0).mean()

    train = splits["train"]
    ours, negative = sizes(train)
    for split, items in splits.items():
        theirs, also_negative = sizes(items)
        apart = (ours > _SCALES_APART * theirs).all() or (theirs > _SCALES_APART * ours).all()
        centred = min(negative, also_negative) == 0 and max(negative, also_negative) > 0.25
        if (apart and theirs.any()) or (centred and items.size > 500):
            raise InputError(
                f"In {source}, the training values range from {train.min():g} to {train.max():g}, "
                f"but the {WORDS[split]} values from {items.min():g} to {items.max():g}. Put "
                "them on one scale."
            )
