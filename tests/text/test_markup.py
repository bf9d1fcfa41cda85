"""`--strip-markup`: HTML and Markdown match their visible text."""

import pytest

from undup.config.rule import TokenizerOptions
from undup.schemas.texts import Texts
from undup.text.markup import get_matched_text, strip_markup
from undup.text.tokenizer import tokenize_texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("a < b and c > d & e \ud800", "a < b and c > d & e ?"),
        ("<p>H<b>e</b>y&amp;</p><p>two<br>three</p>", "Hey& two three"),
        ("<style>a {}</style><script>x\n\n`y</script><!-- a\n\nb --><p>`z`</p>", "`z`"),
        ("<figure>a</figure><math><mi>b</mi></math><button>c</button>", "a b c"),
        ("# Title\n\n[link](https://example.org) ![alt](a.png) **H**i", "Title link Hi"),
        ("| a | b |\n|---|---|\n| 1 | 2 |\n\n> quote", "a b 1 2 quote"),
        ("```\nList<String> x\n```", "List<String> x"),
        ("Intro\n\n    <div class='x'>indented</div>", "Intro indented"),
        ("<div>" * 3000 + "nested", "nested"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_strip_markup_returns_visible_text(text, expected):
    assert strip_markup(text).split() == expected.split()


@pytest.mark.parametrize("tokenizer", ["unicode", "whitespace"])
def test_strip_markup_affects_tokens_but_not_copies(tokenizer):
    options = TokenizerOptions(tokenizer, strip_markup=True)
    texts = ['<a href="a">Read this</a>', '<a href="b">Read this</a>', "Read this"]
    batch = tokenize_texts(Texts.from_strings(texts), options)
    assert len({batch.get_tokens(document).tobytes() for document in range(3)}) == 1
    assert len(set(batch.content_hashes[::2].tolist())) == 3
    assert batch.character_counts.tolist() == [len(text) for text in texts]


def test_each_segment_is_stripped_separately():
    options, text = TokenizerOptions(strip_markup=True), [("q", "<p>a b</p><!--"), ("a", "*c*")]
    assert get_matched_text(text, options) == [("q", "a b"), ("a", "c")]
    batch = tokenize_texts(Texts.from_strings([text]), options)
    expected = tokenize_texts(Texts.from_strings([[("q", "a b"), ("a", "c")]]), TokenizerOptions())
    assert batch.hashes.tolist() == expected.hashes.tolist()
