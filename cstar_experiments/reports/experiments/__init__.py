"""One module for each experiment's reports.

To add a report, add a module here with a dictionary `REPORTS` from names to `items.Report`s.
`cstar-report` finds it, and `cstar-report all` includes it once its experiment has runs.
"""
