"""The errors that Speado expects. Each says what happened and what to do next, in one line."""


class SpeadoError(Exception):
    """An input, a model or a server cannot be used."""


class UsageError(SpeadoError, ValueError):
    """The settings ask for something that cannot be done."""
