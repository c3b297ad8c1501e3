# @package _global_
density: softplus
val_views: 5
