"""Reports across experiments: the verdicts on the paper's claims, and the main results."""
