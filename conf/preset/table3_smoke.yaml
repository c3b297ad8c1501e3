# @package _global_
width: 4
depth: 2
epochs: 2
train_size: 300
batch_size: 5
test_size: 100
