"""A search for good settings, on Optuna."""

from purrceptron.extras import needs_extra

with needs_extra("tune"):
    from purrceptron.sweep.search import SweepResult, run_sweep
    from purrceptron.sweep.study import Trial, open_storage, read_trials

__all__ = ["SweepResult", "Trial", "open_storage", "read_trials", "run_sweep"]
