"""Tiny bases and a made-up language, for the tests of training."""

import random

from speado.references.chapters import Chapter
from speado.training.backbone.blueprint import Blueprint

WORDS = "天地玄黃宇宙洪荒日月盈昃辰宿列張"


def sentences(count, seed=0):
    """A comma follows each 者, and a full stop each 也."""
    rng = random.Random(seed)

    def words():
        return "".join(rng.choices(WORDS, k=rng.randint(2, 5)))

    return ["".join(f"{words()}者，{words()}也。" for _ in range(2)) for _ in range(count)]


def book(count=100):
    return [Chapter("book", "\n".join(sentences(count)))]


def tiny_native(folder):
    folder.mkdir()
    Blueprint.of(book(), layers=1, width=64).write(folder)
    return str(folder)


def tiny_bert(folder):
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *"者也，。"]
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "num_hidden_layers": 1}
    BertForMaskedLM(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    return str(folder)
