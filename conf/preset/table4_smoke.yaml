# @package _global_
widths: {cstar: 4, deepset_invariant: 8, deepset_equivariant: 8, deepset_mlp: 8}
depth: 2
steps: 20
test_size: 100
cnn_steps: 10
grid:
  seed: [0]
