"""LoRA adapters, written as the engines read them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file


def with_adapter(encoder: Any, rank: int) -> Any:
    """Leaves to train only a new adapter on every linear layer, and the classifier."""
    modules = encoder.base_model.named_modules()
    linear = {name.rpartition(".")[2] for name, module in modules if isinstance(module, torch.nn.Linear)}
    lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=sorted(linear), modules_to_save=["classifier"])
    return get_peft_model(encoder, lora)


def save_halved(tensors: dict[str, torch.Tensor], path: Path) -> None:
    save_file({name: tensor.detach().half().cpu().contiguous() for name, tensor in tensors.items()}, path)


def save_adapter(model: Any, base: str, folder: Path, labels: Sequence[str] = ()) -> None:
    """`labels` are those of a tagging head."""
    save_halved(get_peft_model_state_dict(model, save_embedding_layers=False), folder / "adapter_model.safetensors")
    config = model.active_peft_config
    config.base_model_name_or_path, config.inference_mode = base, True
    config.target_modules = sorted(config.target_modules)  # a set, whose order would differ from run to run
    config.save_pretrained(folder)
    if labels:
        (folder / "labels.json").write_text(json.dumps(list(labels), ensure_ascii=False), "utf-8")
