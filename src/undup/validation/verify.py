"""The `verify` command's checks of a saved run against the original text.

The reader, the tokenizer and the comparison of one pair are shared with `undup run`. Ranks, copies,
boilerplate and candidate keepers are recomputed by independent code.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from undup.corpus.annotation import build_annotation
from undup.engine.executor import Executor
from undup.matching.comparison import Comparisons
from undup.output.saved_run import SavedRun
from undup.schemas.decisions import DecidedPairs
from undup.validation.curation import find_cluster_discrepancies, find_override_discrepancies
from undup.validation.discrepancies import DiscrepancyFinder
from undup.validation.eligible_pairs import mask_eligible_pairs
from undup.validation.kept_files import compare_kept_files
from undup.validation.missed_duplicates import (
    MissCandidates,
    MissRateEstimate,
    find_miss_candidates,
)
from undup.validation.pair_verification import recompare_pairs
from undup.validation.recount import select_counted_documents
from undup.validation.tokenized_corpus import TokenizedCorpus

MAX_EXAMPLE_COUNT = 5


@dataclass(frozen=True)
class CheckResult:
    description: str
    failure_count: int
    examples: list[str]


@dataclass(frozen=True)
class VerificationResult:
    checks: list[CheckResult]
    miss_estimate: MissRateEstimate | None
    """None if the run has an earlier rule, for which the checks that need the rule are skipped."""

    @property
    def passed(self) -> bool:
        return not any(check.failure_count for check in self.checks)


def verify_run(
    executor: Executor, saved_run: SavedRun, sample_size: int, seed: int
) -> VerificationResult:
    """Raises UndupError if a file of the run or an input is missing or modified."""
    finder, summary = DiscrepancyFinder(executor, saved_run), saved_run.summary
    wrong_markers = chain(finder.find_wrong_identifiers(), finder.find_misfiled_markers())
    wrong_counts = finder.find_wrong_counts()
    checks = [
        run_check("markers name the input's documents, once each", wrong_markers),
        run_check("the summary's counts are the input's and the markers'", wrong_counts),
    ]
    if saved_run.has_current_rule:
        rule_checks, miss_estimate = _check_rule(finder, sample_size, seed)
    else:
        rule_checks, miss_estimate = _check_stored_pairs(finder), None
    checks += rule_checks
    if override_count := len(saved_run.overrides):
        description = f"the markers follow every override ({override_count:,})"
        checks.append(run_check(description, find_override_discrepancies(saved_run, finder)))
    if summary["format_version"] > 1:
        description = "the clusters follow from the markers"
        checks.append(run_check(description, find_cluster_discrepancies(saved_run)))
    if not summary["markers_only"]:
        differences = compare_kept_files(
            executor,
            saved_run.output_directory,
            finder.catalog,
            finder.final_decisions.is_kept,
            annotation=build_annotation(summary["annotate"], finder.final_decisions.dropped.keeper),
            drops_bad_records=summary["reading"]["on_bad_record"] == "drop",
            allows_stale_metadata=summary["format_version"] == 1,
            skipped_names=saved_run.corpus.modified_companions,
        )
        description = "the kept files are the input without the dropped rows"
        checks.append(run_check(description, differences))
    return VerificationResult(checks, miss_estimate)


def run_check(description: str, failures: Iterable[str]) -> CheckResult:
    iterator = iter(failures)
    examples = list(islice(iterator, MAX_EXAMPLE_COUNT))
    return CheckResult(description, len(examples) + sum(1 for _ in iterator), examples)


def _check_rule(
    finder: DiscrepancyFinder, sample_size: int, seed: int
) -> tuple[list[CheckResult], MissRateEstimate]:
    dropped, held = finder.decisions.dropped, finder.decisions.held
    candidates = find_miss_candidates(finder.corpus, finder.decisions, sample_size, seed)
    dropped_comparisons, held_comparisons, candidate_comparisons = _recompare_pair_sets(
        finder.corpus, dropped, held, candidates
    )
    misses = candidates.find_misses(candidate_comparisons)
    misses = misses[
        mask_eligible_pairs(finder.corpus, candidates.document[misses], candidates.keeper[misses])
    ]
    all_pairs = f"every marker ({len(dropped.document):,}) and held pair ({len(held.document):,})"
    checks = [
        run_check(
            "every keeper is kept, ranks earlier and is allowed", finder.find_invalid_keepers()
        ),
        run_check(
            f"{all_pairs} follows from the text",
            finder.find_wrong_decisions(dropped_comparisons, held_comparisons),
        ),
        run_check("no kept document is a copy of another", finder.find_kept_copies()),
        run_check(
            "any eligible duplicate left in the sample is declared unproven",
            finder.find_undeclared_misses(candidates.document[misses], candidates.keeper[misses]),
        ),
    ]
    return checks, candidates.estimate_miss_rate(candidate_comparisons)


def _check_stored_pairs(finder: DiscrepancyFinder) -> list[CheckResult]:
    """Check the invariants of markers and held pairs that are independent of the rule."""
    return [
        run_check("every keeper is kept", finder.find_invalid_keepers()),
        run_check("every kind and measure is in range", finder.find_invalid_measures()),
    ]


def _recompare_pair_sets(
    corpus: TokenizedCorpus, *pair_sets: DecidedPairs | MissCandidates
) -> list[Comparisons]:
    """Compare all `pair_sets` in one call, since each call scans the corpus."""
    documents = np.concatenate([pairs.document for pairs in pair_sets])
    keepers = np.concatenate([pairs.keeper for pairs in pair_sets])
    comparisons = recompare_pairs(corpus, select_counted_documents(corpus), documents, keepers)
    stops = np.cumsum([len(pairs.document) for pairs in pair_sets])
    return [*map(comparisons.select_rows, np.split(np.arange(len(documents)), stops[:-1]))]
