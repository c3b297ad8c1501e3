# @package _global_
width: 64
resolution: 32
features: 128
frequency_scale: 3
