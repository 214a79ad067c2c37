"""PyTorch, with its fused optimisers. `mixed` is autocast to bfloat16, on data already in bfloat16."""

import torch
from torch import nn


class PyTorch:
    def __init__(self, workload, precision, compiled=False, device="cpu"):
        self.workload, self.device = workload, device
        x, y = (torch.tensor(each, device=device) for each in workload.floats(precision))
        self.x = x.bfloat16() if precision == "mixed" else x
        self.y = y[:, None].to(x.dtype) if workload.classes == 2 else y
        self.autocast = {"device_type": device, "dtype": torch.bfloat16, "enabled": precision == "mixed"}
        self.criterion = nn.BCEWithLogitsLoss() if workload.classes == 2 else nn.CrossEntropyLoss()

        modules = []
        for weights, bias in workload.initial_layers():
            linear = nn.Linear(*weights.shape[::-1], dtype=x.dtype, device=device)
            linear.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})
            modules += [linear, nn.ReLU(inplace=True)]
        self.network = nn.Sequential(*modules[:-1])
        kind = torch.optim.Adam if workload.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.network.parameters(), workload.learning_rate, fused=True)
        if compiled:
            torch.compiler.reset()
            self.loss = torch.compile(self.loss, dynamic=False)

    def loss(self, x, y):
        with torch.autocast(**self.autocast):
            return self.criterion(self.network(x), y)

    def step(self, x, y):
        self.optimizer.zero_grad()
        self.loss(x, y).backward()
        self.optimizer.step()

    def train(self, steps):
        for rows in self.workload.batches(steps):
            self.step(self.x[rows], self.y[rows])

    def layers(self):
        return [[part.detach().cpu().numpy() for part in linear.parameters()] for linear in self.network[::2]]

    @torch.inference_mode()
    def predict(self, rows):
        logits = self.network(self.x[:rows])
        return (logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)).cpu().numpy()
