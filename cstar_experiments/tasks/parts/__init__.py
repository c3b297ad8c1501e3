"""What the experiments share: data, models and scorers, and the task that composes them."""
