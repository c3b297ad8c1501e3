# Pairs of functions for experiment=operators: solved by SciPy, or read from an .npz at path.
name: boundary_problem
path: null
points: 64
