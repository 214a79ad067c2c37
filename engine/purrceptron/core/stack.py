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

    def chunk_rows(self, backend: Backend) -> int:
        """How many samples should go through at a time. To that end the projection counts as a layer."""
        widths = (
            self.layout.widths if self.projection is None else (self.projection.shape[1], *self.layout.widths)
        )
        return backend.chunk_rows(Layout(widths, self.layout.bias), self.encoding.pixels)

    def place(self, backend: Backend) -> Parameters:
        """Put the dense layers on the device."""
        encoding = self.encoding if self.projection is None else Encoding()
        return backend.parameters(self.layout, self.values, encoding)
