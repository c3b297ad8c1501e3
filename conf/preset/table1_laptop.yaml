# @package _global_
width: 16
epochs: 10
lr: 1e-3
