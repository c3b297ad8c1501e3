# Pairs of functions for experiment=operators: solved by SciPy, or read from an .npz at path.
name: boundary_problem
path: null
points: 64
hidden: 0 # The share of each input that is not observed
hidden_in: points # Drawn at random; or block
