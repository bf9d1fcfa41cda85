"""The groups of options that commands share.

An option that is not given stays out of the parsed arguments, so that a settings file can fill it.
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from undup.config.reader_options import ANSWER_COMPARISONS, INPUT_FORMATS, ON_BAD_RECORD
from undup.config.rule import GUARDS, TOKENIZER_NAMES, Rule

if TYPE_CHECKING:
    from undup.config.options import Options


def add_inputs(parser: ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "inputs",
        nargs="+" if required else "*",
        metavar="INPUT",
        help="a directory, file, glob or URL, optionally named: NAME=INPUT",
    )


def add_output_directory(parser: ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument("-o", "--out", required=required, help="the directory or URL to write to")


def add_markers_only(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--markers-only",
        action="store_true",
        default=SUPPRESS,
        help="write no kept documents; `undup apply OUT` writes them later",
    )


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        default=SUPPRESS,
        help="replace the result of other inputs in OUT, and output files that were edited",
    )


def add_saved_run(parser: ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the directory or URL of a finished run")


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE.toml", help="settings; options override them")


def add_annotation(parser: ArgumentParser) -> None:
    add = create_group(parser, "cluster sizes")
    add("--annotate", action="store_true", help="add its cluster's size to each kept record")
    add("--annotate-field", metavar="NAME", help="annotate, in a field of this name (cluster_size)")


def add_rule(parser: ArgumentParser) -> None:
    add = create_group(parser, "the rule")
    add(
        "--threshold",
        type=float,
        metavar="SHARE",
        help=f"the fraction of a document's n-grams that its keeper has ({Rule.threshold})",
    )
    add(
        "--min-shared",
        type=int,
        metavar="N",
        help=f"the minimum number of n-grams that a keeper must contain ({Rule.min_shared})",
    )
    add("--guard", choices=GUARDS, help=f"how templated documents are protected ({Rule.guard})")


def add_tokenizer_options(parser: ArgumentParser) -> None:
    add = create_group(parser, "tokens")
    add(
        "--tokenizer",
        choices=TOKENIZER_NAMES,
        help="unicode ignores Unicode form, punctuation and spacing around symbols; "
        f"whitespace splits at whitespace ({Rule.tokenizer})",
    )
    add_strip_markup(add)


def add_strip_markup(add: Callable[..., Any]) -> None:
    add(
        "--strip-markup",
        action="store_true",
        help="match HTML and Markdown by their visible text; the output is unchanged",
    )


def add_ngram_options(parser: ArgumentParser) -> None:
    add = create_group(parser, "n-grams and boilerplate")
    add("--ngram", type=int, metavar="N", help=f"the tokens in an n-gram ({Rule.ngram})")
    add(
        "--frame-share",
        type=float,
        metavar="SHARE",
        help=f"boilerplate n-grams are in this fraction of the documents ({Rule.frame_share})",
    )
    add("--frame-min", type=int, metavar="N", help=f"and in this many of them ({Rule.frame_min})")


def add_policy(parser: ArgumentParser) -> None:
    add = create_group(parser, "policy (all but --max-ratio can be repeated)")
    add_repeatable = partial(add, action="append")
    add_repeatable(
        "--prefer", metavar="SOURCE", help="rank this source first, so that it is the one kept"
    )
    add_repeatable(
        "--keep-by",
        metavar="FIELD:desc",
        help="then rank by this number or date: desc keeps the highest or latest, asc the lowest",
    )
    add_repeatable("--exempt", metavar="SOURCE", help="drop only exact copies from this source")
    add_repeatable(
        "--reference", metavar="INPUT", help="compare with this too, but never drop or write it"
    )
    add("--max-ratio", type=float, metavar="N", help="a keeper has at most N times the tokens")


def add_index(parser: ArgumentParser) -> None:
    add = create_group(parser, "incremental runs")
    add(
        "--index",
        metavar="DIRECTORY",
        help="compare with the documents of this saved index, and add the kept ones to it",
    )
    add("--batch", metavar="NAME", help="this run's name in the index (that of its first input)")
    add("--no-update-index", dest="update_index", action="store_false", help="only compare")


def add_reader_options(parser: ArgumentParser, *, compares_records: bool = True) -> None:
    add = create_group(parser, "reading")
    add(
        "--text-field",
        action="append",
        metavar="FIELD",
        help="where the text is: a name, a.nested.path or a chat list; repeat for several parts; "
        "NAME=FIELD applies to one input",
    )
    add(
        "--answer-field",
        action="append",
        metavar="FIELD",
        help="one more field that must be equal in a record and its keeper; can be repeated"
        if compares_records
        else "one more field of the corpus to search; can be repeated",
    )
    add(
        "--ignore-field",
        action="append",
        metavar="FIELD",
        help="do not compare this field, which would be compared by default; can be repeated",
    )
    if compares_records:
        add(
            "--compare-answers",
            choices=ANSWER_COMPARISONS,
            help="whether a keeper's answers must be equal, or only contain the record's (exact)",
        )
    add(
        "--format",
        choices=INPUT_FORMATS,
        help="the format of the data files, whatever their extension; lines: one document a line",
    )
    add(
        "--encoding",
        metavar="NAME",
        help="the encoding of JSON, CSV and text files (UTF-8, UTF-16 or Windows-1252)",
    )
    add("--id-field", metavar="FIELD", help="where the id is (id)")
    add("--source-field", metavar="FIELD", help="take each document's source from this field")
    add(
        "--source-depth", type=int, metavar="N", help="cut source names to their first N components"
    )
    add(
        "--on-bad-record",
        choices=ON_BAD_RECORD,
        help="what to do with a record that cannot be read (error)",
    )


def add_resources(parser: ArgumentParser) -> None:
    add = create_group(parser, "resources (these never change the result)")
    add("--workers", type=int, metavar="N", help="tasks that run at once (every core)")
    add(
        "--memory",
        metavar="SIZE",
        help="the memory limit, such as 4GB (2/3 of the machine's)",
    )
    add("--work-dir", metavar="DIRECTORY", help="the directory for spill files")
    add("--engine", choices=("local", "ray"), help="where tasks run (local)")
    add("-q", "--quiet", action="store_true", default=False, help="show no progress")


def parse_options(arguments: Namespace) -> "Options":
    """Merge the parsed options with the `--config` file, whose values they override."""
    from undup.config.options import SETTING_KEYS, Options

    settings = {
        key: value for key, value in vars(arguments).items() if key in (*SETTING_KEYS, "config")
    }
    return Options.from_settings(settings)


def create_group(parser: ArgumentParser, title: str) -> Callable[..., Any]:
    return parser.add_argument_group(title, argument_default=SUPPRESS).add_argument
