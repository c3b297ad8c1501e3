"""A training step of the rotated-pictures net, beside the same net in e2cnn."""

from benchmarks.harness import Row, Side, Timed

BATCH, SIDE, CLASSES = 128, 28, 10


def ours(algebra: str) -> Timed:
    from benchmarks.training import steps

    # As many steps to a call as the training loop takes on two cores.
    side = steps("ours", "experiment=rotations", f"algebra={algebra}", "dataset=custom", count=6)
    return side.build(**side.arguments)


def theirs(algebra: str) -> Timed:
    """Unlike ours, this step is spared drawing its batch and turning the pictures."""
    import torch
    from e2cnn import gspaces, nn

    mirrors = algebra == "dihedral_group"
    space = gspaces.FlipRot2dOnR2(4) if mirrors else gspaces.Rot2dOnR2(4)
    pixels = before = nn.FieldType(space, [space.trivial_repr])
    hidden = nn.FieldType(space, (7 if mirrors else 10) * [space.regular_repr])
    scores = nn.FieldType(space, CLASSES * [space.regular_repr])
    layers = []
    for number in range(6):
        layers += [nn.R2Conv(before, hidden, 3, bias=False), nn.InnerBatchNorm(hidden)]
        layers.append(nn.ReLU(hidden, inplace=True))
        if number == 1:
            layers.append(nn.PointwiseMaxPool(hidden, 2))
        before = hidden
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = nn.SequentialModule(*layers, nn.R2Conv(hidden, scores, 4), nn.GroupPooling(scores))
    optimiser = torch.optim.Adam(net.to(device).parameters())
    x = torch.randn(BATCH, 1, SIDE, SIDE, device=device)
    labels = torch.arange(BATCH, device=device) % CLASSES

    def call() -> None:
        optimiser.zero_grad()
        logits = net(nn.GeometricTensor(x, pixels)).tensor.flatten(1)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        loss.backward()
        optimiser.step()
        loss.item()

    return Timed(call)


ROWS = [
    Row(
        f"rotations-{group}",
        f"A step of experiment=rotations, {group}",
        Side("ours", ours, {"algebra": algebra}),
        Side("e2cnn", theirs, {"algebra": algebra}, "e2cnn"),
        1,
    )
    for group, algebra in (("p4", "cyclic_group"), ("p4m", "dihedral_group"))
]
