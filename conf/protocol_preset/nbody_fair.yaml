# @package _global_
val_size: null
