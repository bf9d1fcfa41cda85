"""The guard in plain Python, as the specification that the kernels are tested against.

`docs/rule.md` states the same rule in prose. Amounts of text are in words: see `count_words`.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import compress

from reference_tokenizer import classify_token, hash_initial

TIME, NUMBER, SYMBOL, LETTER = 1, 2, 4, 8
MAX_FREQUENCY = 1023
NEGATION_TEXT = (
    "not no never without cannot cant dont doesnt didnt isnt arent wasnt werent wont shouldnt "
    "nicht kein keine nie ohne ne pas jamais sans non nunca niet geen inte ikke не нет без 不 没 未"
)
NEGATIONS = set(NEGATION_TEXT.split())
NUMBER_WORD_TEXT = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety "
    "hundred thousand million billion half quarter dozen once twice thrice"
)
NUMBER_WORDS = set(NUMBER_WORD_TEXT.split())
DUPLICATE_REASONS = {
    *("guard_off", "same_tokens", "excerpt", "own_text_contained", "omission"),
    *("timestamp", "navigation", "minor_addition", "minor_edits"),
}
SUBSTITUTION_REASONS = ["numbers", "term", "code", "negation"]


@dataclass
class CorpusStatistics:
    document_frequencies: Counter
    corpus_boilerplate: set
    boilerplate: set


def list_ngrams(tokens, size):
    return [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]


def count_common_prefix(tokens, start, other_tokens, other_start):
    length, max_length = 0, min(len(tokens) - start, len(other_tokens) - other_start)
    while length < max_length and tokens[start + length] == other_tokens[other_start + length]:
        length += 1
    return length


def are_overlapping(span, other_span):
    """An empty span overlaps a span that extends to both of its sides."""
    return span.start < other_span.stop and other_span.start < span.stop


class Text:
    """One side of a pair: its tokens, their classes, and the span of each fingerprint."""

    def __init__(self, document, statistics, rule):
        self.tokens, self.frequencies = document.tokens, statistics.document_frequencies
        self.classes = [classify_token(token, rule.tokenizer) for token in self.tokens]
        self.spans = {f: range(p, p + rule.ngram) for f, p in document.fingerprints.ngrams.items()}
        if document.fingerprints.is_long:
            self.spans |= {f: range(p, p + 6) for f, p in document.fingerprints.anchors.items()}

    def get_frequency(self, fingerprint):
        return min(self.frequencies[fingerprint], MAX_FREQUENCY)

    def find_fingerprints(self, span):
        return [f for f, other_span in self.spans.items() if are_overlapping(span, other_span)]

    def is_usual_text(self, span, cluster_size):
        frequencies = map(self.get_frequency, self.find_fingerprints(span))
        return cluster_size / 2 < min(frequencies, default=0) < 2 * cluster_size

    def is_time(self, position):
        """A time token, or a number at most two tokens after one or directly before one."""
        neighbors = self.classes[max(position - 2, 0) : position + 2]
        return self.classes[position] & TIME or (
            self.classes[position] & NUMBER and any(flags & TIME for flags in neighbors)
        )

    def list_numbers(self, span):
        return [self.tokens[p] for p in span if self.classes[p] & NUMBER and not self.is_time(p)]

    def find_unshared(self, span, other_tokens):
        return [p for p in span if self.tokens[p] not in other_tokens and not self.is_time(p)]

    def count_words(self, positions):
        return sum(0.25 if self.classes[position] & LETTER else 1 for position in positions)

    def is_code(self, span):
        context = range(max(span.start - 16, 0), min(span.stop + 16, len(self.tokens)))
        symbols = [self.tokens[p] for p in context if self.classes[p] & SYMBOL]
        return len(symbols) >= 5 and not set(symbols) <= set("()[]")


def align_tokens(document, keeper):
    """Return greedy matches as (start, keeper_start, length), in document order."""
    run_positions = {run: p for p, run in reversed([*enumerate(list_ngrams(keeper.tokens, 8))])}
    matches, start, keeper_stop = [], 0, 0
    while start < len(document.tokens):
        candidates = list(range(keeper_stop, keeper_stop + 32))
        lengths = [
            count_common_prefix(document.tokens, start, keeper.tokens, c) for c in candidates
        ]
        if max(lengths) < 8 and (run := tuple(document.tokens[start : start + 8])) in run_positions:
            candidates = [run_positions[run]]
            lengths = [count_common_prefix(document.tokens, start, keeper.tokens, candidates[0])]
        length = max(lengths)
        is_numeric = all(flags & NUMBER for flags in document.classes[start : start + 3])
        if length >= (32 if is_numeric else 3):
            keeper_start = candidates[lengths.index(length)]
            matches.append((start, keeper_start, length))
            start, keeper_stop = start + length, keeper_start + length
        else:
            start += 1
    return matches


def list_change_spans(document, keeper, matches):
    """Return each unmatched span of the document, with the keeper's span at that position.

    The document's span is empty between two matches that are not adjacent in the keeper.
    """
    spans, start, keeper_start = [], 0, 0
    for stop, keeper_stop, length in [*matches, (len(document.tokens), len(keeper.tokens), 0)]:
        if start < stop or (start and length):
            limit = keeper_stop if keeper_start <= keeper_stop else keeper_start + 32
            keeper_span = range(keeper_start, min(limit, len(keeper.tokens)))
            spans.append((range(start, stop), keeper_span[:256] if start else keeper_span[-256:]))
        start, keeper_start = stop + length, keeper_stop + length
    return spans


class Change:
    def __init__(self, document, keeper, span, keeper_span, navigation, cluster_size):
        tokens = [document.tokens[position] for position in span]
        keeper_tokens = [keeper.tokens[position] for position in keeper_span]
        lost = document.find_unshared(span, keeper_tokens)
        gained = keeper.find_unshared(keeper_span, tokens)
        self.span, self.has_time = span, any(map(document.is_time, span))
        self.lost_words, self.gained_words = document.count_words(lost), keeper.count_words(gained)
        self.lost_terms = {
            document.tokens[p] for p in lost if not document.classes[p] & (SYMBOL | LETTER)
        }
        self.is_swap = len(span) == len(keeper_span)
        self.has_navigation = not navigation.isdisjoint(span)
        self.own_words = document.count_words(set(lost) - navigation)
        self.replaced_words = min(self.own_words, self.gained_words)
        self.terms, self.is_respelling = (), False
        if lost and gained and not document.classes[lost[0]] & SYMBOL:
            self.terms = document.tokens[lost[0]], keeper.tokens[gained[0]]
            if not keeper.classes[gained[0]] & SYMBOL:
                self.is_respelling = hash_initial(self.terms[0]) == hash_initial(self.terms[1])
        numbers, keeper_numbers = document.list_numbers(span), keeper.list_numbers(keeper_span)
        is_numeric = len(numbers) == len(keeper_numbers) and 4 * len(numbers) >= len(span)
        self.has_other_numbers = (is_numeric or len(span) == 1) and any(
            number != other for number, other in zip(numbers, keeper_numbers, strict=False)
        )
        is_short = max(len(span), len(keeper_span)) <= 3
        if is_short and self.terms and NUMBER_WORDS.issuperset(self.terms):
            self.has_other_numbers = True
        self.is_code = (lost or (gained and is_short)) and document.is_code(span)
        self.is_negation = is_short and (
            NEGATIONS.isdisjoint(tokens) != NEGATIONS.isdisjoint(keeper_tokens)
        )
        self.margins = span.start, len(document.tokens) - span.stop
        is_exempt = (self.is_respelling and self.lost_words <= 4) or (numbers and keeper_numbers)
        self.is_end = min(self.margins) < 4 and not is_exempt
        self.is_slot = document.is_usual_text(span, cluster_size) == keeper.is_usual_text(
            keeper_span, cluster_size
        )
        slot_words = max(self.lost_words, not self.has_time) if span else 0.5 * bool(gained)
        slot_score = slot_words * cluster_size if self.is_slot and cluster_size > 2 else 0
        self.score = min(max(slot_score, 2 * self.replaced_words), 18)


def is_on_another_site(changes, token_count):
    navigation = [change for change in changes if change.has_navigation]
    return (
        len(navigation) > 1
        and max(navigation[0].margins[0], navigation[-1].margins[1]) < 8
        and len(navigation[0].span) + len(navigation[-1].span) >= 4
        and 8 * sum(len(change.span) for change in changes) <= token_count
    )


def find_term_changes(changes, tokens):
    """Return the changes in which a term differs throughout."""
    term_counts = Counter(term for change in changes for term in change.terms)
    loss_counts = Counter(term for change in changes for term in change.lost_terms)

    def has_replaced_term(change):
        counts = [term_counts[term] for term in change.terms]
        return min(counts, default=0) > 1 and (
            not change.is_respelling or 4 * counts[0] >= tokens.count(change.terms[0])
        )

    def has_lost_term(change):
        return not change.is_swap and any(loss_counts[term] >= 3 for term in change.lost_terms)

    return {change for change in changes if has_replaced_term(change) or has_lost_term(change)}


def classify_substitution(change, term_changes):
    flags = change.has_other_numbers, change in term_changes, change.is_code, change.is_negation
    return next(compress(SUBSTITUTION_REASONS, flags), None)


def describe_replacement(change):
    return "own_passage" if change.lost_words and not change.gained_words else "replacement"


def classify_changes(changes, tokens, level):
    min_weight_squared = len(tokens) * max(sum(bool(change.span) for change in changes), 1)
    on_another_site = level != "strict" and is_on_another_site(changes, len(tokens))
    if on_another_site:
        changes = [c for c in changes if not c.has_navigation or c.own_words >= 4]
    term_changes = () if on_another_site else find_term_changes(changes, tokens)
    reasons = [classify_substitution(change, term_changes) for change in changes]
    weight = 32 * sum(map(bool, reasons))
    if weight**2 >= min_weight_squared:
        return min(filter(None, reasons), key=SUBSTITUTION_REASONS.index)
    largest = max(changes, key=lambda change: change.lost_words, default=None)
    if sum(change.lost_words for change in changes if change.lost_words >= 4) >= 12:
        return describe_replacement(largest)
    if on_another_site:
        return "navigation"
    if sum(change.score for change in changes) >= 6 * len(changes):
        return describe_replacement(max(changes, key=lambda change: change.score))
    ends = [c for c, reason in zip(changes, reasons, strict=True) if c.is_end and not reason]
    if (weight + sum(min(8 * end.replaced_words, 32) for end in ends)) ** 2 >= min_weight_squared:
        return "end"
    if level == "strict" and any(
        c.lost_words > 1 or (c.lost_words and c.gained_words and c.is_slot) for c in changes
    ):
        return describe_replacement(largest)
    if not largest.lost_words:
        return "timestamp" if any(change.has_time for change in changes) else "omission"
    return "minor_edits" if largest.gained_words else "minor_addition"


def evaluate_guard(document, keeper, statistics, rule):
    """Return the reason why `document`, which `keeper` contains, is dropped or held."""
    level, threshold = rule.get_guard(document.source), rule.get_threshold(document.source)
    if document.tokens == keeper.tokens:
        return "same_tokens"
    if tuple(document.tokens) in list_ngrams(keeper.tokens, len(document.tokens)):
        return "excerpt"
    if level == "off":
        return "guard_off"
    document, keeper = Text(document, statistics, rule), Text(keeper, statistics, rule)
    matches = align_tokens(document, keeper)
    if 2 * sum(length for *_, length in matches if length >= 8) < len(document.tokens):
        return "chance"
    spans = list_change_spans(document, keeper, matches)
    intact = document.spans.keys() - {
        f for span, _ in spans for f in document.find_fingerprints(span)
    }
    boilerplate = statistics.corpus_boilerplate if level == "corpus" else statistics.boilerplate
    own = document.spans.keys() - boilerplate
    min_own_shared = max(math.ceil(len(own) * threshold - 1e-9), rule.min_shared)
    if level == "corpus" and len(own & intact) >= min_own_shared:
        return "own_text_contained"
    frequencies = sorted(map(document.get_frequency, intact)) or [2]
    cluster_size = max(frequencies[len(frequencies) // 4], 2)
    navigation = {
        position
        for fingerprint, span in document.spans.items()
        if fingerprint in boilerplate and document.get_frequency(fingerprint) >= 2 * cluster_size
        for position in span
    }
    changes = [Change(document, keeper, *pair, navigation, cluster_size) for pair in spans]
    return classify_changes(changes, document.tokens, level)


def guard_passes(document, keeper, statistics, rule):
    return evaluate_guard(document, keeper, statistics, rule) in DUPLICATE_REASONS
