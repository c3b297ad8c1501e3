# @package _global_
# make algebras: docs/more-experiments.md gives the time and results/ the scores.
defaults:
  - override /dataset: fashion_mnist
  - override /algebra: quaternion

experiment: algebras
task: cstar_experiments.tasks.packed_images.PackedImages
parameters: 100000 # Every net is as wide as brings it closest to this many
width: null # Elements per layer; wins over parameters
wide_as: null # A dimension: the real net gets as many units as an algebra of it has
activation: coordinates # or diagonal, fourier
rows: {diagonal: 4, circulant: 4, block_diagonal: 3}
submodels: ${oc.select:rows.${algebra_name},2} # The size of the matrices
blocks: [1, 2]
lr: 3e-3 # Falls linearly to zero
batch_size: 128
epochs: 10
grid:
  model: [cstar, cstar_conv]
  algebra: [real, diagonal, block_diagonal, matrix, circulant, cyclic_group, dihedral_group,
    symmetric_group, direct_product, complex, hyperbolic, dual, quaternion, coquaternion, tessarine,
    bicomplex, klein_four, octonion, cayley_dickson, clifford, parametrised]
  seed: [0, 1, 2]
