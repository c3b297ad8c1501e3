"""The scoreboard. A module here offers its comparisons in a list `ROWS`."""
