# @package _global_
defaults:
  - sharing_table_smoke
