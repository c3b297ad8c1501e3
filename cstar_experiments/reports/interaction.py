"""Figure 1's idea from trained weights: how strongly each sub-model draws on each other one."""

from collections.abc import Iterator, Sequence

import numpy as np

from cstar_experiments.records.record import Record
from cstar_experiments.reports.classification import table3_variants
from cstar_experiments.reports.items import Figure, Report
from cstar_experiments.reports.pivot import label
from cstar_experiments.reports.plots import panels, plain

METHOD = (
    "This figure is ours: the paper's Figure 1 is a diagram, with no measurement. "
    "Entry (j, m) is the root mean square of the trained weights from sub-model m's hidden units "
    "to sub-model j's next layer, for the first seed. Grey entries are a sub-model's own weights, "
    "and white ones do not exist."
)


def figure1(records: Sequence[Record]) -> Iterator[Figure]:
    for variant in table3_variants([r for r in records if "interaction" in r.details]):
        cells = {net: variant.cell({"algebra": net}) for net in ("block_diagonal", "matrix")}
        maps = {net: np.array(c[0].details["interaction"]) for net, c in cells.items() if c}
        if not maps:
            continue
        sets = [
            one["dataset"] for one in next(filter(None, cells.values()))[0].details["submodels"]
        ]
        own = np.eye(len(sets), dtype=bool)
        others = {net: np.ma.masked_array(m, own | (m == 0)) for net, m in maps.items()}
        values = np.concatenate([shown.compressed() for shown in others.values()])
        if not len(values):
            continue
        names = [plain(label("dataset", name)) for name in dict.fromkeys(sets)]
        centres = (np.arange(len(names)) + 0.5) * len(sets) / len(names) - 0.5
        title = variant.title("How strongly each sub-model draws on the others")
        figure, axes = panels(title, columns=len(maps), size=(4.8, 4.3))
        for panel, (net, shown) in zip(axes.flat, others.items(), strict=True):
            panel.imshow(np.ma.masked_array(own, ~own), cmap="Greys", vmin=0, vmax=3)
            image = panel.imshow(shown, vmin=values.min(), vmax=values.max())
            panel.set(
                title=label("algebra", net), xlabel="Draws on sub-model m", ylabel="Sub-model j"
            )
            panel.set_xticks(centres, names, fontsize=8)
            panel.set_yticks(centres, names, fontsize=8, rotation=90, va="center")
        figure.colorbar(image, ax=axes, shrink=0.8, label="Root mean square of the weights")
        yield Figure(title, figure, [METHOD, *variant.notes()])


REPORTS = {"figure1": Report("table3", figure1)}
