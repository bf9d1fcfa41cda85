"""Reads the TOML file that `--config` names."""

import os
import re
from typing import Any

from undup.errors import InputError

_LINE_NUMBER_PATTERN = re.compile(r"at line (\d+)")


def read_settings_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    import tomllib

    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text = file.read()
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. --config takes a TOML file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        suggestion = _suggest_syntax_fix(text, error)
        raise InputError(f"{path} is not valid TOML: {error}.{suggestion}") from None


def _suggest_syntax_fix(text: str, error: Exception) -> str:
    if not (match := _LINE_NUMBER_PATTERN.search(str(error))):
        return " Close the last quote or bracket."
    line = text.split("\n")[int(match[1]) - 1].strip()
    if "\\" in line:
        advice = "Put a Windows path in single quotes"
    elif "\xa0" in line:
        advice = "Replace its non-breaking space with an ordinary one"
    elif line.startswith("["):
        advice = 'Name each source once, in quotes: [sources."web/news"]'
    else:
        advice = 'Give each setting once, like threshold = 0.8 or guard = "off", in straight quotes'
    return f" The line is: {line[:200]}\n{advice}."
