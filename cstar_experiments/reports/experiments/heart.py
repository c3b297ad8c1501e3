"""Heart disease at four hospitals: every way to share, the baselines and FLamby's figures."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import Cell, Estimate, Report, Table
from cstar_experiments.reports.own_tables import METHOD, chosen, entrants
from cstar_experiments.reports.variants import caveats

FLAMBY_SPLIT = "split-43"
#: Logistic regression's accuracy as a mean over hospitals, from the result files of FLamby (Ogier
#: du Terrail et al. 2022).
FLAMBY = {"pooled": 0.735, "each hospital alone": 0.730, "FedAvg": 0.685, "FedYogi": 0.731}
HEADERS = (
    "Model",
    "FLamby's split",
    "Other splits",
    "Minus the linear model",
    "AUC, all rows",
    "Chosen by validation",
)
NOTES = (
    "Test accuracy as the unweighted mean over the four hospitals, as in FLamby. The columns after "
    "the first are over the other splits: the mean ± the standard deviation over n of them. The "
    "splits share their rows, so they are not independent.",
    "FLamby standardises by each hospital's rows unless it pools them. We always use all "
    "hospitals' training rows, and hold some of those out for validation.",
    "Data: Janosi, Steinbrunn, Pfisterer and Detrano, Heart Disease, UCI Machine Learning "
    "Repository, CC BY 4.0.",
)


def heart(records: Sequence[Record]) -> Iterator[Table]:
    for scale in sorted({record.config["scale"] for record in records}):
        runs = [record for record in records if record.config["scale"] == scale]
        title = "Heart disease at four hospitals" + (
            "" if scale == "paper" else f" (scale={scale})"
        )
        yield Table(title, HEADERS, _rows(runs), [*NOTES, METHOD, *caveats(runs)])


def _rows(runs: Sequence[Record]) -> list[list[Cell]]:
    splits = defaultdict(list)
    for run in runs:
        splits[run.provenance["source"]["name"]].append(run)
    accuracy: dict[str, dict[str, float]] = defaultdict(dict)
    auc: dict[str, list[float]] = defaultdict(list)
    picks: Counter[str] = Counter()
    for split, own in splits.items():
        for model in (models := entrants(own)):
            accuracy[model.name][split] = fmean(fmean(seed["groups"]) for seed in model.scores)
            if split != FLAMBY_SPLIT:
                auc[model.name].append(fmean(seed["auc"] for seed in model.scores))
                picks[model.name] += model is chosen(models)
    rows: list[list[Cell]] = []
    for name, by_split in accuracy.items():
        others = {split: value for split, value in by_split.items() if split != FLAMBY_SPLIT}
        leads = [value - accuracy["Linear model"][split] for split, value in others.items()]
        means = [others.values(), leads, auc[name]]
        scores = [Estimate.over_seeds(values, "z.3f") for values in means]
        rows.append([name, Estimate(by_split.get(FLAMBY_SPLIT)), *scores, picks[name]])
    for name, value in FLAMBY.items():
        rows.append([f"FLamby's logistic regression, {name}", Estimate(value), *[None] * 4])
    return rows


REPORTS = {"heart": Report("heart", heart)}
