# @package _global_
# Seconds per run, to check that everything works; preset/*_smoke.yaml hold the sizes.
scale: smoke
curve_points: 2
min_steps: 0
