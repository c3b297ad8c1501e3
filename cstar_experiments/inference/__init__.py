"""Using a finished run: loading, predicting, exporting and joining."""
