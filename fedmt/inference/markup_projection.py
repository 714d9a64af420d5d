"""Placing a sentence's inline markup in its translation.

The markup keeps its order, so tags stay well nested. Each run of text between two tags is also translated
alone, and those words are matched against the sentence's translation.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import regex

from fedmt.inference.patterns import find_literals, mask_literals

_ATOM_PATTERN = regex.compile(r"\0+|(?=\p{Han}|\p{Line_Break=SA})\X|\w+(?:['’]\w+)*|\S")
_STEM_LENGTH = 4
_DISTANCE_COST = 0.8  # per sentence length between a word and its run, against 1 for a matching word
_UNMATCHED_COST = 0.3  # between two tags, where a stray word would be formatted
_NON_EMPTY_REWARD = 2

type _Path = tuple[float, tuple[Any, ...]]  # a total, and run indices as a linked list from the last word


def project_runs(translation: str, runs: Sequence[str], run_translations: Sequence[str]) -> list[str]:
    """Divide `translation` into as many runs as the source has, with the source's spaces around markup."""
    masked = mask_literals(translation, find_literals(translation), "\0")
    atoms = [match.span() for match in _ATOM_PATTERN.finditer(masked)]
    words = [translation[start:end] for start, end in atoms]
    spans: dict[int, tuple[int, int]] = {}
    for (start, end), index in zip(atoms, _assign_words(words, runs, run_translations), strict=True):
        spans[index] = spans.get(index, (start, end))[0], end
    results: list[str] = []
    previous_end, has_space = 0, False
    for index, run in enumerate(runs):
        leading, trailing = run[: len(run) - len(run.lstrip())], run[len(run.rstrip()) :]
        if index not in spans:
            results.append(
                run
                if not run.strip()
                else ""
                if has_space or previous_end in (0, len(translation))
                else leading or trailing
            )
            has_space |= bool(results[-1])
            continue
        start, end = spans[index]
        if start == previous_end:
            leading = ""
        elif not (has_space or leading):
            leading = " "
        trailing *= end < len(translation)
        results.append(leading + translation[start:end] + trailing)
        previous_end, has_space = end, bool(trailing)
    return results


def _assign_words(words: Sequence[str], runs: Sequence[str], run_translations: Sequence[str]) -> list[int]:
    """The best non-decreasing run index of each word, by dynamic programming. Blank runs get none."""
    indices = [index for index, run in enumerate(runs) if run.strip()]
    bounds = [offset / sum(map(len, runs)) for offset in accumulate(map(len, runs), initial=0)]
    stems = [set(map(_get_stem, regex.findall(r"\p{Han}|\w+|\S", text))) for text in run_translations]
    # For each run, the best path that has the latest word in it.
    paths: list[_Path] = [(-math.inf, ())] * len(indices)
    for word_index, word in enumerate(words):
        position, stem = (word_index + 0.5) / len(words), _get_stem(word)
        best_earlier: _Path = (-math.inf if word_index else 0, ())
        for column, index in enumerate(indices):
            same_run, new_run = paths[column], (best_earlier[0] + _NON_EMPTY_REWARD, best_earlier[1])
            total, path = max(same_run, new_run, key=lambda candidate: candidate[0])
            distance = max(0, bounds[index] - position, position - bounds[index + 1])
            is_inner = 0 < index < len(runs) - 1
            gain = 1 if stem in stems[index] else -_UNMATCHED_COST * is_inner
            paths[column] = total + gain - _DISTANCE_COST * distance, (index, path)
            best_earlier = max(best_earlier, same_run, key=lambda candidate: candidate[0])
    assignment, node = [], max(paths, key=lambda candidate: candidate[0])[1]
    while node:
        index, node = node
        assignment.append(index)
    return assignment[::-1]


def _get_stem(word: str) -> str:
    return regex.split(r"(?<=\w)\W", word, maxsplit=1)[0][:_STEM_LENGTH].casefold()
