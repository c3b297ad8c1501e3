# @package _global_
width: 64
resolution: 48
features: 128
frequency_scale: 4
