"""scikit-learn's MLPClassifier, with its checks of the data turned off."""

import warnings

import sklearn
from sklearn.neural_network import MLPClassifier


class Scikit:
    def __init__(self, workload, precision):
        sklearn.set_config(assume_finite=True)
        warnings.simplefilter("ignore")  # it has not converged
        self.workload = workload
        self.x, self.y = workload.floats(precision)
        self.network = MLPClassifier(
            workload.hidden,
            solver=workload.optimizer,
            alpha=0,
            batch_size=workload.batch,
            learning_rate_init=workload.learning_rate,
            epsilon=1e-8 * 0.0015**0.5,  # it leaves out Adam's factor √(1 − β₂ᵗ), here of the checked steps
            momentum=0,
            nesterovs_momentum=False,
            shuffle=False,
            n_iter_no_change=10**9,
        )
        self.network.partial_fit(self.x[:2], self.y[:2], classes=range(workload.classes))
        for number, (weights, bias) in enumerate(workload.initial_layers()):
            self.network.coefs_[number][...] = weights.T
            self.network.intercepts_[number][...] = bias
        del self.network._optimizer  # its moments are those of the call above

    def train(self, steps):
        batch, samples = self.workload.batch, self.workload.samples
        if batch == samples:
            self.network.set_params(warm_start=True, max_iter=steps).fit(self.x, self.y)
            return
        for done in range(0, steps, samples // batch):
            rows = batch * min(steps - done, samples // batch)
            self.network.partial_fit(self.x[:rows], self.y[:rows])

    def layers(self):
        return [(w.T, b) for w, b in zip(self.network.coefs_, self.network.intercepts_, strict=True)]

    def predict(self, rows):
        return self.network.predict_proba(self.x[:rows])[:, -self.network.n_outputs_ :]
