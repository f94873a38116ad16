"""The one error and the one warning that users see, and the checks that raise them."""

import difflib
import importlib
import numbers
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class InputError(ValueError):
    """Something the user supplied can't be used. The message names the cause and the fix."""


class Notice(UserWarning):
    """A warning that work continues under an assumption that the user should know about."""


def notify(message: str) -> None:
    """Issue a `Notice` warning."""
    warnings.warn(message, Notice, stacklevel=3)


def first_line(error: BaseException) -> str:
    """Return the first line of an exception's text, cut short enough to quote in a message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


def suggest(value: str, choices: Iterable[str]) -> str:
    """Return the sentence that follows "Unknown X": a close match, or else all the choices."""
    choices = list(choices)
    if near := difflib.get_close_matches(value, choices, n=1, cutoff=0.75):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`, or raise InputError."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. {suggest(str(value), choices)}")
    return value


def check_count(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return `value` if it is a whole number from `least` to `most`, or raise InputError."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        count = int(value)
        if count >= least and (most is None or count <= most):
            return count
    limits = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {limits}, not {value!r}.")


def check_fraction(name: str, value: object) -> float:
    """Return `value` as a float if it lies from 0 to 1, or raise InputError."""
    if isinstance(value, numbers.Real) and 0 <= float(value) <= 1:
        return float(value)
    raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name or module}, which is not installed. "
            f'In detexplain\'s folder, run: pip install ".[{extra}]". '
            f"For a wheel or a git address, install it again with the extra [{extra}]."
        ) from error


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Append the text of each `Notice` issued in the block to `notes`. The user still sees it."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", Notice)
            yield
    finally:
        notes += (str(entry.message) for entry in caught if entry.category is Notice)
        for warning in caught:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
