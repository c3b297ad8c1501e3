# @package _global_
# make functions: docs/more-experiments.md gives the time and results/ the scores.
defaults:
  - override /algebra: functions

experiment: functions
task: cstar_experiments.tasks.turned_digits.TurnedDigits
interval: [0, 180] # Degrees
submodels: 7 # Evenly spaced angles to train at
z: null # Angles to score at; null takes those halfway between the training angles
terms: 4
width: 64
depth: 3
lr: 3e-3
epochs: 40
grid:
  algebra: [diagonal, functions]
  terms: [1, 4, 7] # From one plain MLP for all angles to a term for each angle
  seed: [0, 1, 2]
