# Darcy flow on the unit square, solved when it is first needed. See docs/operators.md.
name: darcy
path: null
points: 85 # Along each side
hidden: 0 # The share of each input that is not observed
hidden_in: points # Drawn at random; or block
