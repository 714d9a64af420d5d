"""User-facing errors."""

from collections.abc import Iterable
from difflib import get_close_matches


class FedmtError(Exception):
    """A failure whose message names the cause and needs no traceback.

    A client may send `message` to the server, so it must not contain corpus text.
    Such text goes in `private`, which is shown only on the machine that has the corpus.
    """

    exit_code = 1

    def __init__(self, message: str, private: str = "") -> None:
        super().__init__(message)
        self.private = private


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """The suffix of an error message about an unknown `name`: the closest choice, or all of them."""
    sorted_choices = sorted(choices)
    close_matches = get_close_matches(name, sorted_choices, n=1)
    return (
        f"did you mean '{close_matches[0]}'?" if close_matches else f"choose from {', '.join(sorted_choices)}"
    )
