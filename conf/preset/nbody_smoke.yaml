# @package _global_
widths: {cstar: 2, egnn: 8, message_mlp: 8}
depths: {cstar: 1, egnn: 1, message_mlp: 1}
method: literal # Compiles sooner
steps: 20
warmup_steps: 2
train_size: 40
val_size: 10
test_size: 10
batch_size: 10
grid:
  - {model: [cstar, egnn, message_mlp]}
