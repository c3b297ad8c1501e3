# Later files win over earlier ones, and the command line wins over all. See docs/config.md.
defaults:
  - _self_
  - dataset: digits
  - algebra: matrix
  - model: cstar
  - optimizer: adam
  - optional coupling: null
  - experiment: demo
  - optional algebra_preset: ${experiment}_${algebra}
  - protocol: paper
  - optional protocol_preset: ${experiment}_${protocol}
  - optional coupling_preset: ${experiment}_${coupling}
  - scale: paper
  - optional preset: ${experiment}_${scale}
  - override hydra/sweeper: cstar
  - override hydra/launcher: auto
  - override hydra/hydra_logging: cstar
  - override hydra/job_logging: none

task: cstar_experiments.tasks.classification.Classification
grid: null # What -m sweeps: lists of values by key, or a list of such grids
own_data_grid: null # Takes its place when dataset.path is typed
search: null # What -m tries for each cell under protocol=fair
trial: false # The sweep sets this on a search's runs,
tuned: [] # and this, the keys that it chose, on the winner's
derived: {} # The commands put here what the data and the coupling decide

submodels: ${oc.select:derived.submodels,5} # One for each group, if the data has groups
blocks: [2, 3] # For algebra=block_diagonal: sizes that sum to submodels, or one size for all
width: 128
depth: 4
slope: 0.01 # Of the leaky ReLU
init: standard # or calibrated
method: auto # or literal, column, folded, fourier
precision: highest # or default, bfloat16

seed: 0
lr: 1e-4
epochs: 30
min_steps: 0 # Wins over epochs where it is longer
steps: null # Wins over epochs
batch_size: 32 # Per sub-model
penalty: 0.5 # Weight of the squares off the diagonal
curve_points: 10
keep_best: false # Score the curve's best validation point, not its last

# Null leaves each of these as the task has it.
nonlinearity: null # leaky_relu, relu, tanh, gelu, silu, elu, sigmoid or softplus
dropout: null # The share of hidden units that a step drops
input_dropout: null # And of a labelled item's pixels or columns
loss: null # squared, huber or cross_entropy
augment: null # A list from flip, shift, rotate
weight_decay: null
clip_norm: null # Of the whole gradient
schedule: null # constant, linear or cosine
warmup_steps: null
linear_base: null # On a table, the net adds its outputs to those of a fitted linear model
class_weights: null # balanced, or a list in the order of the classes
group_weights: null # equal, or rows: a group counts as much as it has rows
best_by: null # accuracy or nll: what keep_best and a search go by, for a table's classes
init_from: null # A finished run's folder, whose weights this one starts from

train_size: null # Over all sub-models; null takes as much as stays balanced
val_size: 0 # A number of training items, or a share of them
test_size: null
partition: disjoint # or shared, dirichlet, shuffled
alpha: 0.5 # Concentration of partition=dirichlet; lower is more skewed

# The keys below leave a run's result as it is.
data_dir: ${oc.env:CSTAR_DATA_DIR,null}
runs_dir: runs
force: false
dry_run: false
keep_weights: true
checkpoint_seconds: 300
devices: 1
objective: null # What Optuna optimises; null takes the task's main validation metric
wandb:
  mode: ${oc.env:WANDB_MODE,offline} # or online, disabled
  project: ${oc.env:WANDB_PROJECT,cstar-experiments}
  entity: null

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${runs_dir}/.sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
    subdir: .
  job:
    name: cstar-train
    chdir: false
