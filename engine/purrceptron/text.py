"""Other people's names, made harmless to show."""

import re

# Control codes, line breaks, changes of writing direction, and the bytes of a file name that are no UTF-8.
_HARMFUL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """Return one line, with whatever a terminal would act on spelt as in Python."""
    return _HARMFUL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
