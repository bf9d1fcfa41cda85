"""The settings of the `flag` and `audit` commands. Symbols are those of the study."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from undup.config.rule import (
    Rule,
    TokenizerName,
    TokenizerOptions,
    check_choice,
    check_count,
    check_fraction,
)

FrameLevel = Literal["none", "corpus", "source"]
NgramKind = Literal["words", "bigrams"]
CarrierSelection = Literal["random", "first"]
FRAME_LEVELS: tuple[FrameLevel, ...] = get_args(FrameLevel)
NGRAM_KINDS: tuple[NgramKind, ...] = get_args(NgramKind)


@dataclass(frozen=True)
class Framing:
    """The boilerplate thresholds that define a frame.

    An n-gram is in the frame if it occurs in at least the fraction `share` (θ) of a population's
    documents, and in at least `minimum` of them.
    """

    share: float
    minimum: int = 1

    def __post_init__(self) -> None:
        check_fraction("frame-share", self.share)
        check_count("frame-min", self.minimum)


@dataclass(frozen=True)
class Gates:
    """The two thresholds for flagging a pair.

    A pair is eligible if its Dice coefficient is at least `dice` (τ). An eligible pair is flagged
    if it shares at least `residue` (r) n-grams outside the frame.
    """

    dice: float = 0.5
    residue: int = 10

    def __post_init__(self) -> None:
        check_fraction("dice", self.dice)
        if self.residue != 0:
            check_count("residue", self.residue)


@dataclass(frozen=True)
class InjectionDesign:
    """The parameter grid of the register injection experiments. Defaults follow the study."""

    framings: tuple[Framing, ...] = (Framing(0.02), Framing(0.05), Framing(0.1))
    dices: tuple[float, ...] = (0.3, 0.5, 0.7)
    ladder: tuple[float, ...] = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1)
    ladder_residue: int = 10
    grid: tuple[float, ...] = (0, 0.05, 0.1, 0.2, 0.3, 1)
    residues: tuple[int, ...] = (5, 10, 20, 27, 40)
    pairs: int = 120
    corpus_control: bool = True
    """Whether a prevalence of 1 injects the register into the whole corpus, not one source."""


@dataclass(frozen=True)
class NullDesign:
    """The sample sizes of the null experiments. Defaults follow the study."""

    exact_copies: int = 24
    edited_copies: int = 12
    edit_rate: float = 0.02
    floors: tuple[int, ...] = (10, 25, 50, 100)
    null_pairs: int = 20_000
    resamples: int = 3_000
    references: int = 150
    draws: int = 8
    length_tolerance: float = 0.2
    min_unigrams: int = 10
    min_bigrams: int = 50
    max_document_frequency: int | None = 5
    """Scan only pairs that share an n-gram of at most this frequency. None scans every pair."""


@dataclass(frozen=True)
class FlagSettings:
    level: FrameLevel = "source"
    units: NgramKind = "words"
    gates: Gates = field(default_factory=Gates)
    framing: Framing = Framing(0.05, Rule.frame_min)
    ngram: int = Rule.ngram
    eligible: bool = False
    """Also list the pairs that pass only the Dice gate."""
    copies_once: bool = False
    """Pair an exact copy only with the first document that has its text."""
    max_pairs: int = 20_000_000
    tokenizer: TokenizerName = Rule.tokenizer
    strip_markup: bool = False

    def __post_init__(self) -> None:
        check_choice("level", self.level, FRAME_LEVELS)
        check_choice("units", self.units, NGRAM_KINDS)
        check_count("max-pairs", self.max_pairs, 2**63 - 1)
        Rule(ngram=self.ngram)

    def get_tokenizer_options(self) -> TokenizerOptions:
        return TokenizerOptions(self.tokenizer, self.strip_markup)

    def to_dict(self) -> dict[str, Any]:
        return _flatten_settings(self)


@dataclass(frozen=True)
class AuditSettings:
    framing: Framing = Framing(Rule.frame_share, Rule.frame_min)
    gates: Gates = field(default_factory=Gates)
    ngram: int = Rule.ngram
    sample: int = 300
    """The maximum number of documents sampled from one source."""
    max_sources: int = 100
    """How many sources, largest first, are sampled and get a section on the page."""
    register: str | None = None
    """The text to inject. By default, synthetic tokens of the source's typical document length."""
    carriers: CarrierSelection = "random"
    pairs: int = InjectionDesign.pairs
    seed: int = 0
    tokenizer: TokenizerName = Rule.tokenizer
    strip_markup: bool = False

    def __post_init__(self) -> None:
        for name in ("sample", "max_sources", "pairs"):
            check_count(name.replace("_", "-"), getattr(self, name))
        check_choice("carriers", self.carriers, get_args(CarrierSelection))
        if self.seed != 0:
            check_count("seed", self.seed, 2**63 - 1)
        Rule(ngram=self.ngram)

    def get_tokenizer_options(self) -> TokenizerOptions:
        return TokenizerOptions(self.tokenizer, self.strip_markup)

    def to_dict(self) -> dict[str, Any]:
        return _flatten_settings(self)


def _flatten_settings(settings: FlagSettings | AuditSettings) -> dict[str, Any]:
    """Return the settings as one flat dictionary, keyed by option name."""
    other_settings = {
        key: value for key, value in vars(settings).items() if key not in ("framing", "gates")
    }
    framing = {"frame_share": settings.framing.share, "frame_min": settings.framing.minimum}
    return {**framing, **vars(settings.gates), **other_settings}
