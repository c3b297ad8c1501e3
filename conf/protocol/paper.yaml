# @package _global_
# Each experiment's file holds the paper's settings, and our choices where it gives none.
protocol: paper
