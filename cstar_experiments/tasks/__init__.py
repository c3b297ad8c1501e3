"""One module per kind of experiment: its settings, batches, loss and metrics."""
