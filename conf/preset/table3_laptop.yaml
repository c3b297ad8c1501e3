# @package _global_
width: 32
epochs: 10
lr: 1e-3
