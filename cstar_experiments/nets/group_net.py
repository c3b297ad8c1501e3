"""The net over the group C*-algebra of S_n, for sets of n members."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float

from cstar_experiments.algebras import AlgebraError, SymmetricGroup
from cstar_experiments.layers.dropout import dropped
from cstar_experiments.layers.linen import AlgebraDense, bias_choice
from cstar_experiments.layers.operands import constant_by_default
from cstar_experiments.nets.deepsets import fan_in_uniform


def lift(
    group: SymmetricGroup, sets: Float[Array, "batch members inputs"]
) -> Float[Array, "batch units group"]:
    """The function on the group whose value at g concatenates members g⁻¹(1), …, g⁻¹(n).

    Reordering the set then turns x(g) into x(gh), which commutes with multiplying on the left.
    Taking members g(1), …, g(n) would turn it into x(hg), which does not.
    """
    ordered = sets[:, np.argsort(group.permutations, axis=1)]
    return ordered.reshape(len(sets), group.dim, -1).mT


class GroupNet(nn.Module):
    """`lift`, then `depth` dense layers over the group algebra with leaky ReLU between them.

    The output has logits for each group element. Reordering a set only permutes them, so their
    mean ignores the order.

    >>> import jax
    >>> net = GroupNet(SymmetricGroup(3), outputs=10, width=32)
    >>> sets = jnp.ones((5, 3, 32))
    >>> logits, variables = jax.eval_shape(net.init_with_output, jax.random.key(0), sets)
    >>> logits.shape, sum(leaf.size for leaf in jax.tree.leaves(variables))
    ((5, 10, 6), 32746)
    """

    group: SymmetricGroup
    outputs: int
    width: int
    depth: int = 4
    #: As for `AlgebraDense`. False is the paper's listing, whose outputs depend on the order.
    constant_bias: bool | None = None
    #: As for `AlgebraDense`. All but `literal` also take a shortcut through the first layer.
    method: str = "auto"
    #: As for `DeepSet`; fan_in counts every coordinate of every input.
    fan_in_init: bool = False
    slope: float = 0.01
    #: An activation function to use in place of the leaky ReLU.
    nonlinearity: Callable[[Array], Array] | None = None
    #: The rate at which whole elements are dropped.
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, sets: Float[Array, "batch members inputs"]
    ) -> Float[Array, "batch outputs group"]:
        if sets.shape[1] != self.group.degree:
            raise AlgebraError(
                f"A net over S_{self.group.degree} takes sets of {self.group.degree} members; "
                f"got {sets.shape[1]}."
            )
        x = lift(self.group, sets)
        function = self.nonlinearity or partial(nn.leaky_relu, negative_slope=self.slope)
        for depth, outputs in enumerate([*[self.width] * (self.depth - 1), self.outputs]):
            kernel_init: Initializer = nn.initializers.lecun_uniform()
            bias_init: Initializer = nn.initializers.zeros
            if self.fan_in_init:
                kernel_init = bias_init = fan_in_uniform(x.shape[1] * self.group.dim)
            name = f"layer_{depth}"
            if depth == 0 and self.method != "literal":
                x = _LiftedDense(
                    self.group, outputs, self.constant_bias, kernel_init, bias_init, name=name
                )(sets)
                continue
            x = AlgebraDense(
                self.group,
                outputs,
                method=self.method,
                constant_bias=self.constant_bias,
                kernel_init=kernel_init,
                bias_init=bias_init,
                name=name,
            )(dropped(self, function(x), self.dropout, shared=-1) if depth else x)
        return x


class _LiftedDense(nn.Module):
    """`AlgebraDense` after `lift`, with the same parameters, in n² small products.

    With W(h)_i the rows of the kernel that meet position i, and z the members,

        Σ_h W(h) x(h⁻¹g) = Σ_h Σ_i W(h)_i z[g⁻¹h(i)] = Σ_m V_m z[g⁻¹(m)],

    where V_m sums the W(h)_i with h(i) = m.
    """

    group: SymmetricGroup
    features: int
    constant_bias: bool | None
    kernel_init: Initializer
    bias_init: Initializer

    @nn.compact
    def __call__(
        self, sets: Float[Array, "batch members inputs"]
    ) -> Float[Array, "batch features group"]:
        _, size, inputs = sets.shape
        order, features = self.group.dim, self.features
        kernel = self.param("kernel", self.kernel_init, (order, size * inputs, features), "float32")
        constant = bias_choice(self, self.constant_bias)
        if constant is None:
            constant = constant_by_default(self.group)
        bias_shape = (features,) if constant else (features, order)
        bias = self.param("bias", self.bias_init, bias_shape, "float32")
        sends = np.eye(size, dtype=np.float32)[self.group.permutations]  # [g, i, m]: g(i) = m
        summed = jnp.tensordot(sends, kernel.reshape(order, size, inputs, features), ((0, 1),) * 2)
        pairs = jnp.einsum("bpi,mio->pmbo", sets, summed)
        return jnp.einsum("gpm,pmbo->bog", sends, pairs) + bias.reshape(1, features, -1)
