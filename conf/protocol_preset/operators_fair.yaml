# @package _global_
val_size: 100
