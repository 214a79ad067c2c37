"""What a training run left behind, beside the weights."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Score:
    epoch: int  # how many epochs were done
    accuracy: float  # on up to 500 of the training samples
    validation_accuracy: float | None = None
    validation_loss: float | None = None


@dataclass(frozen=True)
class History:
    loss: list[float] = field(default_factory=list)  # each epoch's mean, each batch's taken before its update
    scores: list[Score] = field(default_factory=list)  # about 20, or one an epoch with a validation part
    decisions: list[str] = field(default_factory=list)  # what `adapt` made of the data, in words
    backend: str = ""
    form: str = "direct"
