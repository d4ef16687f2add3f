"""A base as a transformers model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING,
    AutoConfig,
    PreTrainedModel,
)
from transformers.utils import logging

from speado.encoder.checkpoint import PACKED, read_weights, source_of
from speado.errors import SpeadoError


def load_base(base: str, labels: Sequence[str] | None = None, masked_lm: bool = False) -> PreTrainedModel:
    """The base in float32, with its tagging head or its masked-character head.

    `labels` other than the base's own get a new, untrained classifier.
    """
    classes: Any = MODEL_FOR_MASKED_LM_MAPPING if masked_lm else MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING
    folder = Path(source := source_of(base))
    # A checkpoint holds both heads, and transformers would report the unused one at length.
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(source)
        if (folder / PACKED).exists():
            weights = {name: torch.from_numpy(weight) for name, weight in read_weights(folder).items()}
            model_class = classes[type(config)]
            model = model_class.from_pretrained(None, config=config, state_dict=weights, dtype=torch.float32)
        else:
            model = classes[type(config)].from_pretrained(source, dtype=torch.float32)
    except (OSError, ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise SpeadoError(f"{base}: cannot be loaded as an encoder ({cause}). Check the name or path.") from error
    if labels is not None and not masked_lm and tuple(labels) != head_labels(model):
        model.classifier = torch.nn.Linear(model.classifier.in_features, len(labels))
        model.num_labels = len(labels)
        model.config.id2label = dict(enumerate(labels))
        model.config.label2id = {label: index for index, label in enumerate(labels)}
    return model


def head_labels(model: PreTrainedModel) -> tuple[str, ...]:
    return tuple(label for _, label in sorted((model.config.id2label or {}).items()))
