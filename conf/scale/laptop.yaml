# @package _global_
# Each make target within 15 minutes on two cores; preset/*_laptop.yaml hold the sizes.
scale: laptop
