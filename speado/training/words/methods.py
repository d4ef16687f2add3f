"""The switches of a tagger's training. They import nothing heavy, so that a wrong one is refused at once."""

from dataclasses import dataclass, field

from speado.errors import UsageError
from speado.model import BUNDLED_ENCODER
from speado.training.limits import NOT_NEGATIVE, PART, POSITIVE, SHARE


@dataclass(frozen=True)
class Methods:
    rank: int = 40  # of the LoRA adapter; 0 trains the whole encoder
    crf: bool = False
    fgm: float = 0.0  # the size of the adversarial step, as a share of the embeddings' length
    focal: float = 0.0  # γ; 0 is cross-entropy
    replace: float = 0.0  # the share of words replaced by others with the same tag
    replaced_tags: tuple[str, ...] = ()  # by default, all
    masking: float = 0.1  # the share of characters hidden
    layer_decay: float = 0.9  # each layer's learning rate, as a share of the next one's
    sections: int = 1  # consecutive parts of the data, each of which may be labelled by its own habits
    boundary_odds: float = 1.0  # above 1, the finished tagger cuts more readily

    def __post_init__(self) -> None:
        SHARE.check(self, "fgm", "replace", "masking", "layer_decay")
        NOT_NEGATIVE.check(self, "rank", "focal")
        POSITIVE.check(self, "sections", "boundary_odds")
        if self.crf and self.focal:
            raise UsageError("--focal weighs single characters and --crf whole clauses: choose one")


@dataclass(frozen=True)
class Recipe:
    base: str = BUNDLED_ENCODER
    methods: Methods = field(default_factory=Methods)
    epochs: float = 5.0
    steps: int | None = None  # in place of epochs
    batch_size: int = 24  # examples of about 96 characters
    learning_rate: float | None = None  # by default, one that suits the rank
    averaging: float = 0.3  # the share of the steps over which the weights are averaged
    held_out: float = 0.1  # the share of the lines, at the end, to validate on
    folds: int = 1  # above 1, a tagger for each fold is validated on that fold instead
    ensemble: int = 1  # taggers for each fold, with different seeds
    gold_share: float = 0.15  # of the examples at least, when a teacher labels the rest
    checkpoint_seconds: float = 60.0
    seed: int = 0

    def __post_init__(self) -> None:
        PART.check(self, "averaging", "held_out", "gold_share")
        POSITIVE.check(self, "epochs", "steps", "batch_size", "learning_rate", "folds", "ensemble")
