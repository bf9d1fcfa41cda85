"""Random corpora that are dense with copies, excerpts, revisions and templates."""

from undup.config.rule import GUARDS, Rule, SourceRule

ALPHABETS = ["abcdefghij", "aAßsSİi", "жЖщЩю", "αΣςσΐ", "0123456789", "語のカ𠀀本日", "ab😀\ud800"]
SPACES = [" ", " ", " ", " ", "  ", "\n", "\t", "\u3000", "\xa0"]


def _generate_vocabulary(rng):
    alphabets = rng.sample(ALPHABETS, 3)
    lengths = [1, 2, 3, 4, 4, 5, 6, 7] * 8 + [17, 40]
    return [
        "".join(rng.choices(rng.choice(alphabets), k=rng.choice(lengths)))
        for _ in range(rng.choice([8, 60, 2000, 2000]))
    ]


def _derive_variant(rng, words, sample_words):
    start = rng.randrange(len(words) + 1)
    match rng.randrange(8):
        case 0:
            return words
        case 1:
            return words[start // 2 : len(words) - rng.randrange(len(words) // 3 + 1)]
        case 2:
            step = rng.randrange(len(words) // 3 + 1)
            return words[step:] + sample_words(step)
        case 3:
            rate = rng.choice([0.01, 0.03, 0.08])
            return [sample_words(1)[0] if rng.random() < rate else word for word in words]
        case 4:
            return (
                words[:start] + sample_words(rng.randrange(4)) + words[start + rng.randrange(4) :]
            )
        case 5:
            return words + sample_words(rng.randrange(1, 20))
        case 6:
            return [*words[:-1], str(rng.randrange(50))]
        case _:
            return words[start:] + words[:start]


def generate_corpus(rng, size, parts=False, cluster_sizes=(0, 1, 3, 10, 25)):
    """Return at least `size` texts, and the source of each."""
    vocabulary = _generate_vocabulary(rng)

    def sample_words(count):
        return rng.choices(vocabulary, k=count)

    def render_text(words):
        return "".join(rng.choice([word, word.upper()]) + rng.choice(SPACES) for word in words)

    documents = []
    while len(documents) < size:
        cluster = [sample_words(rng.choice([0, 1, 3, 11, 12, 14, 30, 60, 60, 125, 150, 250]))]
        for _ in range(rng.choice(cluster_sizes)):
            cluster.append(
                _derive_variant(rng, rng.choice([cluster[0], cluster[-1]]), sample_words)
            )
        main_source = rng.choice("abc")
        documents += [
            (words, rng.choice([main_source, main_source, main_source, "d"])) for words in cluster
        ]
    rng.shuffle(documents)
    texts = []
    for words, _ in documents:
        if parts and rng.random() < 0.9:
            middle, end = len(words) // 2, len(words) - rng.choice([0, 2, 2, 2])
            pieces = (
                ("q", words[:middle]),
                ("a", words[middle:end]),
                (rng.choice("qqz"), words[end:]),
            )
            texts.append([(name, render_text(piece)) for name, piece in pieces])
        else:
            texts.append(render_text(words))
    return texts, [source for _, source in documents]


def generate_rule(rng, guard):
    if rng.random() < 0.4:
        return Rule(guard=guard)
    source_rule = SourceRule(rng.choice([None, 0.6, 0.95]), rng.choice([None, *GUARDS]))
    return Rule(
        guard=guard,
        threshold=rng.choice([0.3, 0.5, 0.7, 0.75, 0.9, 1.0]),
        min_shared=rng.choice([1, 5, 10, 10, 10, 20]),
        ngram=rng.choice([1, 2, 3, 3, 3, 5]),
        frame_share=rng.choice([0.001, 0.1, 0.3]),
        frame_min=rng.choice([1, 3, 8]),
        prefer=tuple(rng.sample("abcd", rng.choice([0, 0, 1, 2]))),
        exempt=tuple(rng.sample("abcd", rng.choice([0, 0, 1, 2]))),
        max_ratio=rng.choice([None, None, 1, 1.5]),
        sources=rng.choice([{}, {"b": source_rule}]),
    )
