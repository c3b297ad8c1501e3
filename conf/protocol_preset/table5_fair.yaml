# @package _global_
val_views: 5
