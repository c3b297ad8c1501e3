"""Tables and figures from run records. Nothing here imports JAX.

A report groups its records with `variants`, and yields the tables and figures of `items`; `pivot`,
`plots` and `verdicts` help to fill them. `catalogue` finds the reports in `experiments` and
`claims`, and `writing` saves them in the `formats`. `compare` and `status` serve any runs.
"""
