"""Tiny causal models with random weights, and tokenizers with Qwen's traps, for the generative experts' tests."""

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

from speado.model import Manifest

END = "<|endoftext|>"
PUNCTUATED = [
    "子曰：“學而時習之，不亦說乎？有朋自遠方來，不亦樂乎？”",
    "王曰：“《詩》云：‘他人有心，予忖度之。’夫子之謂也。”",
    "人皆以為不可，以為天下笑；王獨以為可，以為天下先。",
    "禮、樂、射、御、書、數，謂之六藝。善哉！",
]
TRAINING = [f"原文：{line}\n标点：{line}" for line in PUNCTUATED] * 3


def byte_level_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.decoder = normalizers.NFC(), decoders.ByteLevel()
    words = pre_tokenizers.Split(Regex(r"[^\n\p{L}]?\p{L}+|[^\s\p{L}]+|\s+"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=420, special_tokens=[END], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TRAINING, trainer)
    return tokenizer


def sentencepiece_tokenizer():
    pieces = [END, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁子曰以為，。", "以為", "，以為", "▁子"]
    merges = [("▁", "子"), ("以", "為"), ("，", "以為")]
    tokenizer = Tokenizer(models.BPE({piece: token for token, piece in enumerate(pieces)}, merges, byte_fallback=True))
    tokenizer.normalizer, tokenizer.decoder = normalizers.Prepend("▁"), decoders.ByteFallback()
    return tokenizer


def make_base(folder, context=1024, width=64):
    tokenizer = byte_level_tokenizer()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END).save_pretrained(folder)
    config = Qwen2Config(
        vocab_size=448,
        hidden_size=width,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=context,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def make_model(folder, base, experts=("plain", "reference", "weighted"), window=32):
    """Each expert gets a random adapter of its own."""
    for seed, expert in enumerate(experts):
        torch.manual_seed(seed)
        lora = LoraConfig(task_type="CAUSAL_LM", r=8, target_modules="all-linear", init_lora_weights=False)
        get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora).save_pretrained(folder / expert)
    Manifest(str(base), "generative", experts, window=window, context=4).write(folder)
    return folder
