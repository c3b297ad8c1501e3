"""One small cell of every task, which several tests share so that each compiles once."""

PACE = ("scale=smoke", "steps=12", "curve_points=4", "lr=1e-2")
TASKS = {
    "Classification": "experiment=table1",
    "Sensitivity": "experiment=sensitivity bias=per_input width=4 submodels=2",
    "ConvolutionalClassification": "experiment=convolutional submodels=2",
    "Sharing": "experiment=sharing",
    "PackedImages": "experiment=algebras",
    "RotatedImages": "experiment=rotations",
    "DigitSums": "experiment=table4",
    "PictureFitting": "experiment=image2d submodels=2",
    "SceneFitting": "experiment=table5 dataset=simple_chairs submodels=2 density=softplus",
    "TurnedDigits": "experiment=functions",
    "FunctionMaps": "experiment=operators",
    "Universality": "experiment=universality width=8",
    "Sets": "experiment=sets",
    "NBody": "experiment=nbody",
}


def cell(task, *overrides):
    """The task's overrides, of which later ones win."""
    words = (*PACE, *TASKS[task].split(), *overrides)
    return list({word.split("=")[0]: word for word in words}.values())
