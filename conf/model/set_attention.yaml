# Blocks of self-attention, for experiment=sets.
name: set_attention
