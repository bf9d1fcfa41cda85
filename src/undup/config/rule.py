"""The settings that decide which documents are dropped, and validators for option values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from undup.errors import InputError

Guard = Literal["source", "corpus", "strict", "off"]
GUARDS: tuple[Guard, ...] = get_args(Guard)
TokenizerName = Literal["unicode", "whitespace"]
TOKENIZER_NAMES: tuple[TokenizerName, ...] = get_args(TokenizerName)
RULE_NAME = "containment-2"
MAX_NGRAM_LENGTH = 32
MAX_COUNT = 2**31 - 1


@dataclass(frozen=True)
class TokenizerOptions:
    """How a text becomes tokens. `docs/tokens.md` defines each choice."""

    name: TokenizerName = "unicode"
    strip_markup: bool = False

    def __post_init__(self) -> None:
        check_choice("tokenizer", self.name, TOKENIZER_NAMES)
        check_boolean("strip-markup", self.strip_markup)


@dataclass(frozen=True)
class SourceRule:
    """Overrides of the `Rule` for the documents of one source. None means no override."""

    threshold: float | None = None
    guard: Guard | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_fraction("threshold", self.threshold)
        if self.guard is not None:
            check_choice("guard", self.guard, GUARDS)


@dataclass(frozen=True)
class Rule:
    """Every setting that affects which documents are dropped. `docs/rule.md` defines them."""

    threshold: float = 0.75
    min_shared: int = 10
    ngram: int = 3
    guard: Guard = "source"
    frame_share: float = 0.001
    frame_min: int = 8
    prefer: tuple[str, ...] = ()
    exempt: tuple[str, ...] = ()
    max_ratio: float | None = None
    sources: Mapping[str, SourceRule] = field(default_factory=dict)
    tokenizer: TokenizerName = TokenizerOptions.name
    strip_markup: bool = False

    def __post_init__(self) -> None:
        check_fraction("threshold", self.threshold)
        check_fraction("frame-share", self.frame_share)
        check_choice("guard", self.guard, GUARDS)
        check_count("min-shared", self.min_shared)
        check_count("frame-min", self.frame_min)
        self.get_tokenizer_options()  # Validates them.
        check_count("ngram", self.ngram, MAX_NGRAM_LENGTH)
        if self.max_ratio is not None and not (_is_number(self.max_ratio) and self.max_ratio >= 1):
            raise InputError(f"max-ratio is {self.max_ratio!r}; use a number of at least 1.")

    def get_tokenizer_options(self) -> TokenizerOptions:
        return TokenizerOptions(self.tokenizer, self.strip_markup)

    def get_threshold(self, source: str) -> float:
        return self.sources.get(source, SourceRule()).threshold or self.threshold

    def get_guard(self, source: str) -> Guard:
        return self.sources.get(source, SourceRule()).guard or self.guard


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def check_fraction(name: str, value: float) -> None:
    if not (_is_number(value) and 0 < value <= 1):
        raise InputError(f"{name} is {value!r}; use a number above 0 and at most 1, such as 0.75.")


def check_count(name: str, value: int, max_value: float = MAX_COUNT) -> None:
    if not (_is_number(value) and isinstance(value, int) and value >= 1):
        raise InputError(f"{name} is {value!r}; use a whole number of at least 1.")
    if value > max_value:
        raise InputError(f"{name} is {value}; use at most {max_value}.")


def check_boolean(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} is {value!r}; use true or false, without quotes.")


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}; use one of {', '.join(choices)}.")
