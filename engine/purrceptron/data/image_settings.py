"""The form that a model's photos are brought to."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

from purrceptron.data.limits import MAX_IMAGE_PIXELS
from purrceptron.errors import SettingsError


@dataclass(frozen=True)
class ImageSettings:
    """The size that photos are stretched to, in colour (3 channels) or grey (1)."""

    height: int = 64
    width: int = 64
    channels: int = 3

    def __post_init__(self) -> None:
        for name in ("height", "width"):
            side = getattr(self, name)
            if not isinstance(side, Integral) or side < 1:
                raise SettingsError(f"The image size must be a whole number from 1 up, not {side!r}.")
            object.__setattr__(self, name, int(side))  # JSON has no NumPy integers
        if self.height * self.width > MAX_IMAGE_PIXELS:
            raise SettingsError(
                f"The image size {self.width}×{self.height} is past the limit of {MAX_IMAGE_PIXELS:,} pixels."
            )
        if self.channels not in (1, 3):
            raise SettingsError(f"Images have 1 or 3 channels, not {self.channels!r}.")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> Self | None:
        """The settings of images of this shape, or None if it is no image's shape."""
        if len(shape) < 2 or shape[2:] not in [(), (1,), (3,)]:
            return None
        return cls(shape[0], shape[1], 3 if shape[2:] == (3,) else 1)
