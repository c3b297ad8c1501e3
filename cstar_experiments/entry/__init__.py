"""The Hydra side of `cstar-train`: from a command line to typed runs."""
