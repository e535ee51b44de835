"""The commands of a page's `sh` blocks."""

import re
import shlex

from harness import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def commands(name, replacements=None):
    """Gives (program, words) for each line. A replacement adapts a path or a size to the test."""
    text = "".join(re.findall(r"```sh\n(.*?)```", page(name), flags=re.S))
    for old, new in (replacements or {}).items():
        assert old in text, old
        text = text.replace(old, str(new))
    lines = [shlex.split(line, comments=True) for line in text.splitlines()]
    return [(program, words) for program, *words in lines]


def with_flags(words, *flags):
    """Puts them before any words that go to another program."""
    return [words[0], *flags, *words[1:]]
