# @package _global_
# Federated averaging, for experiment=sharing. A step of the loop is one round.
defaults:
  - override /optimizer: sgd

coupling:
  _target_: cstar_experiments.nets.couplings.FedAvg
  local_steps: 3 # Of SGD at the learning rate lr, by every sub-model in every round
  fine_tuning: 0 # Passes of each sub-model over its data, after the last round
