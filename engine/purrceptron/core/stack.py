"""A network on the host: all that the device needs to run it."""

from dataclasses import dataclass

from purrceptron.contract import Activation, Backend, Encoding, HostArray, Layout, Loss, Parameters


@dataclass(frozen=True, eq=False)
class Stack:
    """Samples → window → encoding → projection → dense layers → logits."""

    layout: Layout
    values: HostArray  # flat, as `layout` lays them out
    window: tuple[int, int, int]  # the height, width and channels that the network sees of a sample
    encoding: Encoding
    loss: Loss
    activation: Activation = Activation.RELU
    projection: HostArray | None = None  # a frozen linear layer, (components, features)

    @property
    def path(self) -> tuple[Layout, bool]:
        """What a backend sizes chunks by: all that a sample goes through, and whether it is pixels."""
        front = () if self.projection is None else (self.projection.shape[1],)
        return Layout((*front, *self.layout.widths), self.layout.bias), self.encoding.pixels

    def place(self, backend: Backend) -> Parameters:
        """Put the dense layers on the device."""
        encoding = self.encoding if self.projection is None else Encoding()
        return backend.parameters(self.layout, self.values, encoding)
