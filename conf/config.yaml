# Later files win over earlier ones, and the command line wins over all. See docs/config.md.
defaults:
  - _self_
  - dataset: digits
  - algebra: matrix
  - model: cstar
  - experiment: demo
  - protocol: paper
  - scale: paper
  - optional preset: ${experiment}_${scale}
  - override hydra/sweeper: cstar
  - override hydra/hydra_logging: cstar
  - override hydra/job_logging: none

task: cstar_experiments.tasks.classification.Classification
grid: {} # What -m sweeps: lists of values by key, or a list of such grids

submodels: 5
blocks: [2, 3] # For algebra=block_diagonal; they sum to submodels
width: 128
depth: 4
slope: 0.01 # Of the leaky ReLU
init: standard # or calibrated
method: auto # or literal, column, folded, fourier
precision: highest # or default, bfloat16

seed: 0
lr: 1e-4
epochs: 30
steps: null # Wins over epochs
batch_size: 32 # Per sub-model
penalty: 0.5 # Weight of the squares off the diagonal
curve_points: 10

train_size: null # Over all sub-models; null takes as much as stays balanced
val_size: 0
test_size: null
partition: disjoint # or shared, dirichlet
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
  mode: offline # or online, disabled
  project: cstar-experiments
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
