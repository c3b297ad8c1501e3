# One net for all sub-models, with an input that says whose sample it sees.
_target_: cstar_experiments.nets.couplings.Indicator
