import pytest

from undup.config.options import Options, check_source_names
from undup.config.rule import Rule, SourceRule
from undup.errors import InputError

CONFIG = """\
threshold = 0.8
min-shared = 12
prefer = ["café", "books"]
exempt = "books"

[sources."web/news"]
guard = "off"
threshold = 0.9
"""
EXPECTED_RULE = Rule(
    threshold=0.8,
    min_shared=12,
    prefer=("café", "books"),
    exempt=("books",),
    sources={"web/news": SourceRule(0.9, "off")},
)


def load_options(directory, text, encoding="utf-8", **settings):
    (directory / "undup.toml").write_bytes(text.encode(encoding))
    return Options.from_settings({"config": directory / "undup.toml", **settings})


@pytest.mark.parametrize(
    "text",
    [
        CONFIG,
        "\ufeff" + CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", "\r").rstrip(),
        CONFIG.replace("min-shared", "min_shared"),
        CONFIG.replace("threshold", "Threshold").replace("sources", "Sources"),
        CONFIG.replace("min-shared", "--min-shared"),
    ],
)
def test_settings_file_accepts_boms_line_endings_and_key_spellings(tmp_path, text):
    assert load_options(tmp_path, text).rule == EXPECTED_RULE


def test_keywords_equal_the_settings_file():
    settings = {"threshold": 0.8, "min_shared": 12, "prefer": ["café", "books"], "exempt": "books"}
    per_source = {"web/news": {"guard": "off", "threshold": 0.9}}
    assert Options.from_settings({**settings, "per_source": per_source}).rule == EXPECTED_RULE


def test_keywords_override_the_settings_file(tmp_path):
    rule = load_options(tmp_path, CONFIG, threshold=0.5, prefer="web", min_shared=None).rule
    assert (rule.threshold, rule.prefer, rule.min_shared) == (0.5, ("web",), 12)


def test_settings_file_sets_every_option_group(tmp_path):
    text = "memory='1GB'\ntext-field='body'\nreference='old'\nmarkers-only=true\nmax-ratio=inf"
    options = load_options(tmp_path, text)
    assert (options.resources.memory_limit_bytes, options.reader_options.text_fields) == (
        10**9,
        ("body",),
    )
    assert (options.references, options.markers_only, options.rule) == (("old",), True, Rule())


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ("treshold = 0.8", "Did you mean 'threshold'"),
        ("[source.web]\nguard = 'off'", "Did you mean 'sources'"),
        ("[sources.web]\ngaurd = 'off'", "'web'.*Did you mean 'guard'"),
        ("[sources.web]\nworkers = 2", "move it to the top"),
        ("[sources.wiki.en]\nguard = 'off'", r'\[sources."wiki.en"\]'),
        ("[sources.web/news]", "line 1.*in quotes"),
        ("[[sources]]\nname = 'web'", "table of its own"),
        ("\nguard = off", "line 2.*quotes"),
        ("guard = “off”", "straight quotes"),
        ('work-dir = "C:\\Users\\me"', "single quotes"),
        ("threshold = 0,8", "threshold = 0.8"),
        ("threshold = 80", "at most 1"),
        ("threshold = '0.8'", "without quotes"),
        ("threshold\xa0= 0.8", "non-breaking"),
        ("prefer = 2019", "string"),
        ("work-dir = 3", "work-dir"),
        ("markers-only = 'false'", "without quotes"),
        ("min-shared = 3\nmin_shared = 4", "twice"),
    ],
)
def test_invalid_setting_error_names_the_file_and_remedy(tmp_path, text, message_pattern):
    with pytest.raises(InputError, match=f"(?s)undup.toml.*{message_pattern}"):
        load_options(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_settings_file_rejects_non_utf8_encodings(tmp_path, encoding):
    with pytest.raises(InputError, match="UTF-8"):
        load_options(tmp_path, CONFIG, encoding)


def test_missing_settings_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"absent\.toml"):
        Options.from_settings({"config": tmp_path / "absent.toml"})


@pytest.mark.parametrize(
    ("rule", "message_pattern"),
    [
        (Rule(prefer=("boks",)), "--prefer.*Did you mean 'books'"),
        (Rule(exempt=("BOOKS",)), "--exempt.*Did you mean 'books'"),
        (Rule(sources={"web\\news": SourceRule()}), "Did you mean 'web/news'"),
        (Rule(prefer=("web",)), "--source-depth 1"),
        (Rule(prefer=("xyz",)), "books, web/news"),
    ],
)
def test_unknown_source_name_raises_with_a_suggestion(rule, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        check_source_names(rule, ["books", "web/news"])
