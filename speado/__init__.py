"""Speado punctuates, segments and tags ancient Chinese, and never alters a character of it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speado.errors import SpeadoError

if TYPE_CHECKING:
    from speado.api import Punctuator, punctuate
    from speado.words_api import Tagger, tag

__all__ = ["Punctuator", "SpeadoError", "Tagger", "punctuate", "tag"]

_MODULES = {"Punctuator": "api", "punctuate": "api", "Tagger": "words_api", "tag": "words_api"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `speado --help` does not wait for NumPy."""
    if name not in _MODULES:
        raise AttributeError(f"module 'speado' has no attribute {name!r}")
    return getattr(import_module(f"speado.{_MODULES[name]}"), name)
