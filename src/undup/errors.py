"""Errors that are shown to the user. Each message names the cause and the remedy."""


class UndupError(Exception):
    """A check failed, or the run could not finish."""

    exit_status = 1


class InputError(UndupError):
    """The options or the input data are invalid."""

    exit_status = 2
