"""Made-up benchmark items, and documents that contain them."""

from samples import generate_text

import undup

QUESTION = (
    "A cistern holds 840 litres and leaks 7 litres every hour, while a pump adds 19 litres every "
    "hour. If the cistern starts one third full, after how many hours will it begin to overflow?"
)
ANSWER = (
    "The cistern starts with 280 litres, so 560 litres are missing. It gains 12 litres an hour, "
    "so it overflows after 46 hours and 40 minutes."
)


def embed_text(passage, seed=0):
    return f"{generate_text(2 * seed + 1000, 80)}\n{passage}\n{generate_text(2 * seed + 1001, 80)}"


def embed_texts(passages):
    return [embed_text(passage, seed) for seed, passage in enumerate(passages)]


def decontaminate(documents, items, **settings):
    return undup.decontaminate(documents, against={"exam": items}, **settings)


def find_pairs(documents, items, **settings):
    """Return the (row, item) of each marker."""
    markers = decontaminate(documents, items, **settings).decisions.to_pylist()
    return [(marker["row"], marker["item"]) for marker in markers]
