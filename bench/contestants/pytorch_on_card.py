"""PyTorch on a CUDA card, with its data there. With `tf32`, `mixed` is TF32 on float32 data, not bfloat16."""

import torch

from bench.contestants.pytorch import PyTorch

WARM_UP_STEPS = 3


class PyTorchOnCard(PyTorch):
    def __init__(self, workload, precision, compiled=False, graphs=False, tf32=False):
        torch.set_float32_matmul_precision("high" if tf32 else "highest")
        super().__init__(workload, "float32" if tf32 else precision, compiled, "cuda")
        self.graphs = self._capture() if graphs else None

    def train(self, steps):
        if self.graphs:
            for step in range(steps):
                self.graphs[step % len(self.graphs)].replay()
        else:
            super().train(steps)
        torch.cuda.synchronize()

    def _capture(self):
        """A graph for each batch, so that no step copies its data."""
        if self.workload.optimizer == "adam":
            self.optimizer.param_groups[0]["capturable"] = True
        self._warm_up()
        graphs, pool = [], torch.cuda.graph_pool_handle()
        for rows in self.workload.batches(self.workload.samples // self.workload.batch):
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1], pool=pool):
                self.step(self.x[rows], self.y[rows])
        return graphs

    def _warm_up(self):
        """Compile and allocate on a side stream, as a capture requires, and then undo what was learnt."""
        start = {name: values.clone() for name, values in self.network.state_dict().items()}
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            super().train(WARM_UP_STEPS)
        torch.cuda.synchronize()
        self.network.load_state_dict(start)
        for state in self.optimizer.state.values():
            for values in state.values():
                values.zero_()
