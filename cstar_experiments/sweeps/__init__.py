"""Many runs from one command: grids, searches, Optuna and launchers."""
