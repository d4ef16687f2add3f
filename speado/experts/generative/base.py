"""A causal base: what can be known and checked of it before its weights are read. Its own code is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import CONFIG_MAPPING, AutoConfig, AutoModelForCausalLM, AutoTokenizer, PretrainedConfig
from transformers.utils import logging

from speado.encoder.checkpoint import read_json, source_of
from speado.errors import SpeadoError
from speado.experts.generative.tokens import Tokens
from speado.text.characters import UNREADABLE
from speado.text.marks import MARKS

LONGEST_CONTEXT = 4096  # no window needs more, and engines set memory aside for all of it


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """transformers and what it calls raise errors of many kinds, and of many lines."""
    try:
        yield
    except SpeadoError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise SpeadoError(f"{what} cannot be loaded: {cause}. Check the name, or copy the whole folder") from error


@dataclass(frozen=True)
class Base:
    name: str  # a folder or a Hugging Face name

    @cached_property
    def config(self) -> Any:
        with _reading(f"The base {self.name}"):
            fields, _ = PretrainedConfig.get_config_dict(source_of(self.name))
            if "auto_map" in fields and fields.get("model_type") not in CONFIG_MAPPING:
                raise SpeadoError(
                    f"The base {self.name} needs code of its own, which Speado does not run. "
                    "Take one that transformers knows: for Xunzi, a Qwen1.5 or Qwen2 model"
                )
            return AutoConfig.from_pretrained(self.name, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Any:
        _ = self.config
        with _reading(f"The tokenizer of {self.name}"):
            return AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)

    @cached_property
    def skeleton(self) -> Any:
        """The model with shapes and no weights."""
        with _reading(f"The base {self.name}"), torch.device("meta"):
            return AutoModelForCausalLM.from_config(self.config, trust_remote_code=False)

    @property
    def context(self) -> int:
        is_sliding = "sliding_attention" in (getattr(self.config, "layer_types", None) or ["sliding_attention"])
        window = getattr(self.config, "sliding_window", None) if is_sliding else None
        return min(filter(None, (getattr(self.config, "max_position_embeddings", None), window, LONGEST_CONTEXT)))

    @property
    def is_large(self) -> bool:
        """Whether memory counts for more than time: it is then trained with checkpointing, and shared by experts."""
        return self.skeleton.num_parameters() > 1e9

    def tokens(self, end: str) -> Tokens:
        return _tokens(self, end)

    def load(self, dtype: torch.dtype) -> Any:
        logging.disable_progress_bar()
        with _reading(f"The base {self.name}"):
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.name, dtype=dtype, trust_remote_code=False, output_loading_info=True
            )
        model, report = loaded
        if report["missing_keys"]:  # which would be left random
            raise SpeadoError(f"The base {self.name} lacks {min(report['missing_keys'])}: copy the whole folder")
        return model

    def check(self) -> None:
        _ = self.skeleton
        folder = Path(self.name)
        if folder.is_dir():
            index = folder / "model.safetensors.index.json"
            shards = {folder / name for name in read_json(index)["weight_map"].values()} if index.is_file() else set()
            shards |= set(folder.glob("model*.safetensors"))
            if not shards and not any(folder.glob("pytorch_model*.bin")):
                raise SpeadoError(f"The base {self.name} has no weights: copy the whole folder")
            for shard in shards:
                with _reading(f"The base's {shard}"):
                    safe_open(shard, "pt")

    def check_attention(self) -> None:
        """The transformers engine brings its own attention, which must stand for all that mixes positions."""
        kinds = set(getattr(self.config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
        extras = any(getattr(self.config, name, None) for name in ("attn_logit_softcapping", "kv_lora_rank"))
        if kinds or extras or not (self.skeleton.is_backend_compatible() and self.skeleton._supports_sdpa):
            raise SpeadoError(
                f"The base {self.name} ({self.config.model_type}) has attention that the transformers engine "
                "does not run: give --engine vllm, or take a base such as Qwen2 or Llama"
            )

    def check_adapter(self, adapter: Path) -> None:
        """Each of its matrices must fit a layer, and it must name this base or lie in one model with it."""
        trained_on = read_json(adapter / "adapter_config.json").get("base_model_name_or_path") or self.name
        shapes = {name: tuple(weight.shape) for name, weight in self.skeleton.named_parameters()}
        with _reading(f"The adapter {adapter}"), safe_open(adapter / "adapter_model.safetensors", "pt") as file:
            names = [name for name in file.keys() if ".lora_A." in name]  # noqa: SIM118
            sides = [
                [file.get_slice(name.replace("_A.", side)).get_shape() for side in ("_B.", "_A.")] for name in names
            ]
        layers = [name.removeprefix("base_model.model.").replace(".lora_A.", ".") for name in names]
        fits = all(
            sorted(shapes.get(layer, ())) == sorted((up[0], down[1]))
            for layer, (up, down) in zip(layers, sides, strict=True)
        )
        # A folder may move, and a name may be downloaded into one, so only the last part of it counts.
        is_named = Path(trained_on).name.lower() == Path(self.name).name.lower()
        if not (names and fits and (is_named or Path(self.name).parent == adapter.parent)):
            raise SpeadoError(
                f"The adapter {adapter} was trained for {trained_on} and does not fit {self.name}: "
                "name that base in speado.json, in a folder of the same name, or train the experts again"
            )


def open_base(name: str) -> Base:
    """The same object for all the experts of a process, so that its files are read once."""
    return _opened(str(Path(name).absolute()) if Path(name).is_dir() else name)


_opened = cache(Base)


@cache
def _tokens(base: Base, end: str) -> Tokens:
    with _reading(f"The tokenizer of {base.name}"):
        backend = base.tokenizer.backend_tokenizer
    if (token := backend.token_to_id(end)) is None:
        raise SpeadoError(f"The tokenizer of {base.name} has no token {end!r} to end an answer: check the template")
    backend.no_truncation()
    backend.no_padding()
    tokens = Tokens(backend, token)
    if any(tokens.normalised(symbol) != symbol for symbol in MARKS + chr(UNREADABLE)):
        raise SpeadoError(f"The tokenizer of {base.name} cannot write Chinese marks byte by byte: take another base")
    return tokens
