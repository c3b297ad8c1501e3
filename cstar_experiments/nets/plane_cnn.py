"""Cohen and Welling's classifier of rotated images, over the plain grid, p4 or p4m."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.layers import group_pool, max_pool
from cstar_experiments.layers.dropout import coarse_mask, dropped
from cstar_experiments.layers.linen import AlgebraGroupConv, AlgebraLiftingConv
from cstar_experiments.layers.linen_norms import AlgebraBatchNorm

KERNEL, LAST_KERNEL = 3, 4
#: The layer, counted from 0, that pooling follows in place of dropout.
POOLED = 1
MOMENTUM = 0.9


class PlaneCNN(nn.Module):
    """Unpadded 3 × 3 convolutions with batch normalisation, and one 4 × 4 convolution to the
    classes. Its logits are invariant to the group's turns and mirrors.

    They are the maximum over the group, and the mean over any positions that an image larger
    than 28 × 28 leaves.
    """

    #: `Real()`, `CyclicGroup(4)` for p4 or `DihedralGroup(4)` for p4m.
    group: Algebra
    classes: int
    width: int
    #: The number of convolutions, including the last one; at least 3.
    depth: int = 7
    nonlinearity: Callable[[Array], Array] = nn.relu
    #: The rate at which whole elements are dropped.
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width channels"], train: bool = False
    ) -> Float[Array, "batch classes"]:
        group = self.group
        if x.ndim != 4:
            raise AlgebraError(f"PlaneCNN takes (batch, height, width, channels); got {x.shape}.")
        self.sides(x.shape[1:3])
        for layer in range(self.depth - 1):
            kind = AlgebraGroupConv if layer else AlgebraLiftingConv
            size, name = (KERNEL, KERNEL), f"layer_{layer}"
            x = kind(group, self.width, size, padding="VALID", use_bias=False, name=name)(x)
            x = AlgebraBatchNorm(
                group, not train, constant_bias=True, momentum=MOMENTUM, name=f"norm_{layer}"
            )(x)
            x = self.nonlinearity(x)
            if layer == POOLED:
                # On an odd side, windows of 2 would miss the last row, and break the symmetry.
                # Each window follows its own side, so they turn with an oblong image.
                window = [2 + side % 2 for side in x.shape[1:3]]
                x = max_pool(group, x, window, 2, check_symmetry=False)
            else:
                x = dropped(self, x, self.dropout, shared=-1, mask=coarse_mask)
        size = (LAST_KERNEL, LAST_KERNEL)
        x = AlgebraGroupConv(group, self.classes, size, padding="VALID", name="logits")(x)
        return jnp.mean(group_pool(group, x), (1, 2))

    @nn.nowrap
    def sides(self, picture: Sequence[int]) -> list[tuple[int, int]]:
        """The height and width of each convolution's outputs."""
        if self.depth < POOLED + 2:
            raise AlgebraError(f"depth must be {POOLED + 2} or more; got {self.depth}.")
        lost = KERNEL - 1
        least = (POOLED + 1) * lost + 2 * ((self.depth - 2 - POOLED) * lost + LAST_KERNEL)
        if min(picture) < least:
            raise AlgebraError(
                f"At depth={self.depth}, the net needs images of {least} pixels a side or more; "
                f"these are {picture[0]} × {picture[1]}."
            )
        (height, width), found = picture, []
        for layer in range(self.depth):
            lost = (KERNEL if layer < self.depth - 1 else LAST_KERNEL) - 1
            height, width = height - lost, width - lost
            found.append((height, width))
            if layer == POOLED:
                height, width = height // 2, width // 2
        return found
