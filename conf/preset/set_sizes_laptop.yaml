# @package _global_
train_size: 5000
epochs: 20
