"""The language pairs that a server offers, and the lookup of a request's languages among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedmt.config.schema import Hardware
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.languages import get_language_name, get_short_code, match_language
from fedmt.errors import FedmtError
from fedmt.serving.corrections import CorrectionsFile
from fedmt.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from fedmt.inference.translator import Translator


@dataclass(frozen=True, eq=False)
class Direction:
    translator: Translator
    corrections: CorrectionsFile

    @property
    def language_pair(self) -> LanguagePair:
        return self.corrections.language_pair


def load_directions(
    runs: Sequence[RunDirectory], corrections_directory: Path | None, hardware: Hardware
) -> list[Direction]:
    if not runs:
        raise FedmtError("there is no run to serve")
    runs_by_codes: dict[tuple[str, ...], RunDirectory] = {}
    for run in runs:
        codes = tuple(map(get_short_code, run.config.language_pair))
        if (other := runs_by_codes.setdefault(codes, run)) is not run:
            raise FedmtError(
                f"{other.path} and {run.path} both translate {' into '.join(codes)}: serve one of them"
            )
    if corrections_directory:
        corrections_directory.mkdir(parents=True, exist_ok=True)
    from fedmt.inference.loading import load_run_translator

    directions = []
    for run in runs:
        pair = run.config.language_pair
        file = (corrections_directory or run.path) / f"corrections.{'-'.join(pair)}.jsonl"
        directions.append(Direction(load_run_translator(run, hardware), CorrectionsFile(file, pair)))
    return directions


def find_direction(directions: Sequence[Direction], source: str, target: str) -> Direction:
    """Languages may be two-letter codes, three-letter codes or names. `source` may be `auto`."""

    def compute_match(direction: Direction) -> tuple[int, ...]:
        input_language, output_language = direction.language_pair
        return source == "auto" or match_language(source, input_language), match_language(
            target, output_language
        )

    matches = {direction: sum(match) for direction in directions if all(match := compute_match(direction))}
    best = [direction for direction, match in matches.items() if match == max(matches.values())]
    if len(best) == 1:
        return best[0]
    pairs = ", ".join(" into ".join(map(get_short_code, other.language_pair)) for other in best or directions)
    cause = "is ambiguous" if best else "is not supported"
    raise FedmtError(f"{source} into {target} {cause}: choose from {pairs}")


def describe_languages(directions: Sequence[Direction]) -> list[dict[str, object]]:
    pairs = [LanguagePair(*map(get_short_code, direction.language_pair)) for direction in directions]
    return [
        {
            "code": code,
            "name": get_language_name(code),
            "targets": [pair.output_language for pair in pairs if pair.input_language == code],
        }
        for code in dict.fromkeys(code for pair in pairs for code in pair)
    ]
