"""How far whole runs may differ. Those of single kernels stand in `purrceptron.conformance`."""

GRADIENT = {"float64": 1e-12, "float32": 1e-4}  # each layer's, from the same weights
CHANGE = {"float64": 1e-9, "float32": 2e-2}  # of each layer over some ten steps
ROUNDING = 1e-9  # between two ways to the same float64 result
PROBABILITY = 1e-5  # between two ways to the same float32 prediction
FINITE_DIFFERENCE = 1e-6
CHAOTIC_LOSS, CHAOTIC_ACCURACY = 0.05, 0.01  # late in a run that amplifies rounding
