"""The small convolutional net that turns a digit's image into features."""

import flax.linen as nn
from jaxtyping import Array, Float

FEATURES = 32


class DigitCNN(nn.Module):
    """Two strided convolutions, a dense layer of 32 features, and a classifier to train them."""

    classes: int

    @nn.compact
    def __call__(
        self, images: Float[Array, "batch height width channels"]
    ) -> tuple[Float[Array, "batch features"], Float[Array, "batch classes"]]:
        """The features, taken before their ReLU, and the logits."""
        x = images
        for channels in (16, 32):
            x = nn.relu(nn.Conv(channels, (5, 5), strides=2)(x))
        features = nn.Dense(FEATURES)(x.reshape(len(x), -1))
        return features, nn.Dense(self.classes)(nn.relu(features))
