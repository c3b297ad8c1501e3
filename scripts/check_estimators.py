"""Runs all of scikit-learn's checks on both estimators. Each check compiles nets, so it is slow."""

from sklearn.utils.estimator_checks import check_estimator

from cstar_experiments.config.arguments import set_environment


def main() -> None:
    set_environment()
    from cstar_experiments.estimators import SubmodelClassifier, SubmodelRegressor

    failures = 0
    for estimator in (SubmodelClassifier(), SubmodelRegressor()):
        results = check_estimator(estimator, on_fail=None, on_skip=None)
        for result in results:
            if result["status"] != "passed":
                print(f"{result['status']}: {result['check_name']}: {result['exception']!r}")
        statuses = [result["status"] for result in results]
        print(f"{estimator} passes {statuses.count('passed')} of {len(results)} checks.")
        failures += statuses.count("failed")
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
