"""Families planted in real prose, so that the truth is known by construction."""

import random
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

FAMILY_SIZES = (2, 3, 5, 7, 8, 10, 30, 100, 1000)
DOCUMENTS_PER_SIZE = 100

Words = list[str]
MemberFactory = Callable[[], Words]
"""Makes one more member of a family."""


class FamilyGenerator:
    """For each kind in `DUPLICATE_KINDS` and `DISTINCT_KINDS`, `make_<kind>` starts a family."""

    def __init__(self, prose: list[str], seed: int) -> None:
        self.rng = random.Random(seed)
        texts = sorted(set(prose))
        self.rng.shuffle(texts)
        self.unused_texts = (words for text in texts if len(words := text.split()) >= 150)
        self.filler = [word for _ in range(1000) for word in next(self.unused_texts)]
        self.vocabulary = sorted({word.lower() for word in self.filler if word.isalpha()})
        self.sites = [
            (self.sample_passage(8, 14), self.sample_passage(8, 14))
            for _ in range(max(FAMILY_SIZES))
        ]

    def sample_passage(self, min_length: int, max_length: int) -> Words:
        start = self.rng.randrange(len(self.filler) - max_length)
        return self.filler[start : start + self.rng.randint(min_length, max_length)]

    def sample_words(self, count: int) -> Words:
        return self.rng.choices(self.vocabulary, k=count)

    def vary_one_slot(self, text: Words, create_payload: MemberFactory) -> MemberFactory:
        index = self.rng.choice([0, len(text) // 2, len(text)])
        return lambda: text[:index] + create_payload() + text[index:]

    def vary_slots(self, text: Words, count: int, create_payload: MemberFactory) -> MemberFactory:
        boundaries = [len(text) * index // (count + 1) for index in range(count + 2)]
        pieces = [text[boundaries[index] : boundaries[index + 1]] for index in range(count + 1)]
        return lambda: (
            pieces[0] + [word for piece in pieces[1:] for word in create_payload() + piece]
        )

    def apply_edits(self, text: Words, rate: float, changes: list[tuple[int, int]]) -> Words:
        words = list(text)
        for _ in range(max(round(len(text) * rate), 1)):
            index, (removed, added) = self.rng.randrange(len(words)), self.rng.choice(changes)
            words[index : index + removed] = self.sample_words(added)
        return words

    def sample_timestamp(self, template: str) -> Words:
        timestamp = datetime(2020, 1, 1) + timedelta(seconds=self.rng.randrange(10**8))
        return timestamp.strftime(template).split()

    def make_light_edits(self, text: Words) -> MemberFactory:
        return lambda: self.apply_edits(text, 0.01, [(1, 1)])

    def make_heavy_edits(self, text: Words) -> MemberFactory:
        return lambda: self.apply_edits(text, 0.03, [(1, 1)])

    def make_mixed_edits(self, text: Words) -> MemberFactory:
        return lambda: self.apply_edits(text, 0.02, [(1, 1), (1, 0), (0, 1)])

    def make_insertions(self, text: Words) -> MemberFactory:
        def create_member() -> Words:
            index = self.rng.randrange(len(text))
            return text[:index] + self.sample_passage(8, 20) + text[index:]

        return create_member

    def make_truncations(self, text: Words) -> MemberFactory:
        return lambda: text[: self.rng.randint(len(text) // 3, len(text))]

    def make_site_chrome(self, text: Words) -> MemberFactory:
        """The nth member of every family is on the nth site."""
        pages = (header + text + footer for header, footer in self.sites)
        return lambda: next(pages)

    def make_counters(self, text: Words) -> MemberFactory:
        return self.vary_one_slot(text, lambda: [str(self.rng.randrange(10**6))])

    def make_timestamps(self, text: Words) -> MemberFactory:
        templates = ["%Y-%m-%d %H:%M:%S", "%B %d", "%a, %d %b %Y %H:%M GMT", "%m/%d/%Y %I:%M %p"]
        template = self.rng.choice(templates)
        return self.vary_one_slot(text, lambda: self.sample_timestamp(template))

    def make_questions(self, text: Words) -> MemberFactory:
        return self.vary_one_slot(text, lambda: self.sample_passage(8, 20))

    def make_three_words(self, text: Words) -> MemberFactory:
        return self.vary_one_slot(text, lambda: self.sample_words(3))

    def make_translations(self, text: Words) -> MemberFactory:
        return self.vary_one_slot(
            text, lambda: ["English:", *self.sample_words(1), "French:", *self.sample_words(1)]
        )

    def make_sums(self, text: Words) -> MemberFactory:
        template = self.rng.choice(["What is {} times {}? {}", "{} x {} = {}"])

        def create_payload() -> Words:
            x, y = self.rng.randrange(2, 100), self.rng.randrange(2, 100)
            return template.format(x, y, x * y).split()

        return self.vary_one_slot(text, create_payload)

    def make_forms(self, text: Words) -> MemberFactory:
        return self.vary_slots(text, 6, lambda: self.sample_words(2))

    def make_multiple_choice(self, text: Words) -> MemberFactory:
        options = self.sample_words(4)
        return self.vary_slots(text, 8, lambda: [self.rng.choice(options)])

    def make_grids(self, text: Words) -> MemberFactory:
        return self.vary_one_slot(text, lambda: self.rng.choices("01", k=25))


DUPLICATE_KINDS = (
    *("light_edits", "heavy_edits", "mixed_edits", "insertions"),
    *("truncations", "site_chrome", "counters", "timestamps"),
)
DISTINCT_KINDS = (
    *("questions", "three_words", "translations", "sums"),
    *("forms", "multiple_choice", "grids"),
)


def generate_families(
    generator: FamilyGenerator, kind: str, size: int
) -> Iterator[tuple[str, str]]:
    """Yield each document's content label and text. Duplicates have equal labels."""
    for _ in range(max(DOCUMENTS_PER_SIZE // size, 1)):
        original = next(generator.unused_texts)[: generator.rng.randint(150, 400)]
        create_member = getattr(generator, f"make_{kind}")(original)
        for _ in range(size):
            text = " ".join(create_member())
            yield " ".join(original) if kind in DUPLICATE_KINDS else text, text
