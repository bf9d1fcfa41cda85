"""The tokens that the guard recognizes by value."""

from functools import cache
from typing import NamedTuple

from undup.config.rule import TokenizerOptions
from undup.kernels.arrays import U32
from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts

_NEGATIONS = (
    "not no never without cannot cant dont doesnt didnt isnt arent wasnt werent wont shouldnt "
    "nicht kein keine nie ohne ne pas jamais sans non nunca niet geen inte ikke не нет без 不 没 未"
)
_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety "
    "hundred thousand million billion half quarter dozen once twice thrice"
)
_PROSE_SYMBOLS = "( ) [ ]"


class Vocabulary(NamedTuple):
    """Each of these tokens has the same hash under both tokenizers."""

    negations: U32
    number_words: U32
    prose_symbols: U32


@cache
def get_vocabulary() -> Vocabulary:
    texts = Texts.from_strings([_NEGATIONS, _NUMBER_WORDS, _PROSE_SYMBOLS])
    batch = tokenize_texts(texts, TokenizerOptions("whitespace"))
    return Vocabulary(*map(batch.get_tokens, range(3)))
