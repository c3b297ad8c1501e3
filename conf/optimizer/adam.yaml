# Adam. The loop multiplies by the learning rate, and weight_decay joins the gradient.
name: adam
_target_: optax.scale_by_adam
b1: 0.9
b2: 0.999
eps: 1e-8
