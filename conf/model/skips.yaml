# Separate MLPs with free skip connections: a control, for algebra=diagonal.
name: skips
