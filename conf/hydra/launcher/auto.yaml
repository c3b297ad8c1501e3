# A grid's small cells train side by side in joblib's workers, and large ones in turn in this
# process. Other sweepers run everything here. See docs/sweeps.md.
_target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
