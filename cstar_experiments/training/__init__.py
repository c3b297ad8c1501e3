"""The one training loop, and what it stores: checkpoints, run records and W&B runs."""
