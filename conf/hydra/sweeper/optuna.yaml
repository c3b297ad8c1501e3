# See docs/sweeps.md.
defaults:
  - sampler: tpe
  - _self_

_target_: hydra_plugins.cstar_sweeper.OptunaSweeper
_recursive_: false
direction: null # Null takes the one that the task declares for the objective
n_trials: 20 # In all, with those that the storage has
n_jobs: 2 # Trials at a time
storage: null # Such as sqlite:///study.db
study_name: null # Null names it after the command
max_failure_rate: 1.0 # Of the trials at a time
params: null # Sweeps by key, as on the command line
custom_search_space: null # A function of the config and the trial, which suggests more
