"""The errors that users are meant to read."""


class InputError(ValueError):
    """A file, option or array cannot be used. The message names it and the cause."""


class UntrustworthyError(InputError):
    """The data contradict the model, so any r from them would mislead."""
