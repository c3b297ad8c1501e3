# The sub-models are shared out equally among the parts, in order.
name: mnist_family
path: null
resolution: null
parts: [mnist, kmnist, fashion_mnist]
