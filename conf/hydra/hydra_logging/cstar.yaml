# Warnings only, but for Optuna's account of its trials.
version: 1
disable_existing_loggers: false
handlers:
  console:
    class: logging.StreamHandler
    stream: ext://sys.stderr
root:
  level: WARNING
  handlers: [console]
loggers:
  hydra_plugins.hydra_optuna_sweeper:
    level: INFO
