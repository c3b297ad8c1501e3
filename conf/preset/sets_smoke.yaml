# @package _global_
set_size: 4
width: 4
depth: 2
epochs: 1
train_size: 320
test_size: 100
search: null
own_data_grid: null
grid:
  - {model: [cstar, deepset_mlp, set_attention]}
