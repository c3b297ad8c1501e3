"""A sweep in which Optuna picks each trial's settings."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Transformer
from hydra.core.utils import JobStatus
from hydra.types import HydraContext, TaskFunction
from hydra.utils import get_method, instantiate
from omegaconf import DictConfig, OmegaConf
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from sqlalchemy.exc import SQLAlchemyError

from cstar_experiments.config.compose import Composed
from cstar_experiments.config.runs import build_run
from cstar_experiments.config.spec import resolve
from cstar_experiments.errors import InputError, RunError
from cstar_experiments.records.identity import digest
from cstar_experiments.sweeps.job import Direction, objective_of
from cstar_experiments.sweeps.launching import Launcher

#: Keys that leave a result as it is, and so a study's name.
_OPTIONS = ("force", "keep_weights", "checkpoint_seconds", "devices", "wandb", "runs_dir")
#: If so many random points of the space are all refused, the study is.
MOST_DRAWS = 10


class Goal(NamedTuple):
    """What a study's scores are. Scores of another kind cannot be compared with them."""

    objective: str
    direction: Direction
    #: A digest of the data's contents.
    data: str


def study(
    context: HydraContext, function: TaskFunction, config: DictConfig, arguments: Sequence[str]
) -> None:
    """Runs until the study has `n_trials` that have ended, those of earlier commands included."""
    own = config.hydra.sweeper
    if not all(type(count) is int and count > 0 for count in (own.n_trials, own.n_jobs)):
        raise InputError("hydra.sweeper.n_trials and .n_jobs must be positive whole numbers.")
    if not isinstance(own.max_failure_rate, int | float):
        raise InputError("hydra.sweeper.max_failure_rate must be a number from 0 to 1.")
    if config.dry_run:
        raise InputError("Optuna picks each trial from earlier results, so it has no dry run.")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    typed = [*(f"{key}={value}" for key, value in (own.params or {}).items()), *arguments]
    overrides = {o.get_key_element(): o for o in OverridesParser.create().parse_overrides(typed)}
    swept = {key: o for key, o in overrides.items() if o.is_sweep_override()}
    fixed = [str(o.input_line) for key, o in overrides.items() if key not in swept]
    space = {key: _distribution(override) for key, override in swept.items()}
    deciding = sorted(
        o.input_line or "" for k, o in overrides.items() if not k.startswith(_OPTIONS)
    )
    if "objective" in swept:
        raise InputError("A study has one objective. Run a study for each.")
    launcher = Launcher(context, function, config)
    with launcher.open():
        goal = _goal(context, config, space, fixed)
        stored = _opened(own, own.study_name or f"study-{digest(deciding)}", goal)
        total = _set_sampler(stored, own, space)
        # Each job then refuses a run whose objective has the other direction.
        fixed.append(f"hydra.sweeper.direction={goal.direction}")

        # Their runs have checkpoints, so the trials of a command that was stopped come first.
        trials: list[Any] = stored.get_trials(states=[TrialState.RUNNING])
        while trials or len(stored.trials) < total:
            while len(trials) < own.n_jobs and len(stored.trials) < total:
                trials.append(_asked(stored, space, config))
            jobs = [[*_overrides(trial), *fixed] for trial in trials]
            _tell(stored, trials, launcher.run(jobs), own.max_failure_rate)
            trials = []
    _conclude(stored, Path(config.hydra.sweep.dir))


def _goal(
    context: HydraContext, config: DictConfig, space: dict[str, Any], fixed: Sequence[str]
) -> Goal:
    """Read from a run that is checked and never trained.

    Some points of the space may be refused, so it draws several, in a study that is not kept.
    """
    scratch = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    refusals = []
    for _ in range(MOST_DRAWS):
        overrides = [*_overrides(_asked(scratch, space, config)), *fixed]
        try:
            cfg = context.config_loader.load_sweep_config(config, overrides)
            run = build_run(resolve(Composed.of(cfg, cfg.hydra.runtime, overrides)))
            objective, direction = objective_of(run)
        except InputError as error:
            refusals.append(error)
            continue
        if config.hydra.sweeper.direction not in (None, direction):
            raise InputError(
                f"hydra.sweeper.direction is {config.hydra.sweeper.direction}, but {objective} is "
                f"a metric to {direction}. Leave the direction out."
            )
        return Goal(objective, direction, digest(dict(run.task.fingerprints)))
    raise refusals[0]


def _overrides(trial: Any) -> list[str]:
    return [f"{key}={value}" for key, value in trial.params.items()]


def _distribution(override: Override) -> Any:
    """Unlike Python's, a range includes its end here, as it does in Hydra's own Optuna plugin."""
    sweep: Any = override.value()
    if override.is_choice_sweep() or getattr(sweep, "shuffle", False):
        choices: Any = list(override.sweep_iterator(transformer=Transformer.encode))
        return CategoricalDistribution(choices)
    ranged = override.is_range_sweep()
    ends = (sweep.start, sweep.stop, sweep.step) if ranged else (sweep.start, sweep.end)
    whole = all(isinstance(end, int) for end in ends)
    kind: Any = IntDistribution if whole else FloatDistribution
    how = {"step": sweep.step} if ranged else {"log": "log" in sweep.tags}
    try:
        return kind(*ends[:2], **how)
    except ValueError as error:
        raise InputError(f"{override.input_line}: {error}") from error


def _opened(own: DictConfig, name: str, goal: Goal) -> optuna.Study:
    try:
        stored = optuna.create_study(
            storage=own.storage, study_name=name, direction=goal.direction, load_if_exists=True
        )
    except (SQLAlchemyError, ValueError, ImportError, RuntimeError) as error:
        raise InputError(f"Optuna cannot open the study: {str(error).splitlines()[0]}") from error
    remedy = "Give another hydra.sweeper.study_name."
    if stored.direction.name.lower() != goal.direction:
        raise InputError(f"The study {name} does not {goal.direction}. {remedy}")
    if (earlier := stored.user_attrs.get("objective", goal.objective)) != goal.objective:
        raise InputError(f"The study {name} has scores of {earlier}. {remedy}")
    if stored.user_attrs.get("data", goal.data) != goal.data:
        raise InputError(f"The study {name} has scores on other data. {remedy}")
    stored.set_user_attr("objective", goal.objective)
    stored.set_user_attr("data", goal.data)
    print(f"The study {name} has {len(stored.trials)} of {own.n_trials} trials.", flush=True)
    return stored


def _set_sampler(stored: optuna.Study, own: DictConfig, space: dict[str, Any]) -> int:
    """Returns the number of trials, which a grid may lower."""
    if own.sampler._target_.endswith("GridSampler"):
        if not all(isinstance(one, CategoricalDistribution) for one in space.values()):
            raise InputError("The grid sampler takes lists of values only.")
        grid = {key: one.choices for key, one in space.items()}
        stored.sampler = instantiate(own.sampler, grid)
        return min(own.n_trials, math.prod(map(len, grid.values())))
    # With the same seed, a resumed study would draw its first trials again.
    seed = own.sampler.get("seed")
    moved = {} if seed is None else {"seed": seed + len(stored.trials)}
    stored.sampler = instantiate(own.sampler, **moved)
    return own.n_trials


def _asked(stored: optuna.Study, space: dict[str, Any], config: DictConfig) -> optuna.Trial:
    try:
        trial = stored.ask(space)
    except (ValueError, ImportError) as error:
        raise InputError(f"Optuna cannot draw a trial of {stored.study_name}: {error}") from error
    if extension := config.hydra.sweeper.custom_search_space:
        get_method(extension)(config, trial)
    return trial


def _tell(
    stored: optuna.Study, trials: Sequence[Any], outcomes: Sequence[Any], most: float
) -> None:
    errors = []
    for trial, outcome in zip(trials, outcomes, strict=True):
        if outcome.status == JobStatus.COMPLETED:
            value, state = outcome.return_value, None
        else:
            value, state = None, TrialState.FAIL
            errors.append(outcome._return_value)
        # At its last point a grid asks the study to stop, which only `Study.optimize` can.
        with suppress(RuntimeError):
            stored.tell(trial.number, value, state, skip_if_finished=True)
    refused = sum(isinstance(error, InputError) for error in errors) == len(trials)
    if refused and not stored.get_trials(states=[TrialState.COMPLETE]):
        raise errors[0]
    if len(errors) > most * len(trials):
        raise RunError(f"{len(errors)} of {len(trials)} trials failed, past max_failure_rate.")


def _conclude(stored: optuna.Study, folder: Path) -> None:
    failed = len(stored.get_trials(states=[TrialState.FAIL]))
    if failed == len(stored.trials):
        raise RunError("Every trial failed.")
    print(f"{failed} of {len(stored.trials)} trials failed.")
    print(f"Best parameters: {stored.best_params}\nBest value: {stored.best_value}")
    best = {"name": "optuna", "best_params": stored.best_params, "best_value": stored.best_value}
    folder.mkdir(parents=True, exist_ok=True)
    OmegaConf.save(OmegaConf.create(best), folder / "optimization_results.yaml")
