# Adam with weight_decay applied to the weights themselves, in proportion to the learning rate.
_target_: optax.adamw
b1: 0.9
b2: 0.999
eps: 1e-8
