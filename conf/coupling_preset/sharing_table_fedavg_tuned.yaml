# @package _global_
# As for fedavg. Fine-tuning starts from the averaged net's best point.
defaults:
  - sharing_table_fedavg
