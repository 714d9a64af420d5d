"""What survives translation by a finished `kirundi` run, with and without the protections. Prints Markdown.

python benchmarks/fidelity.py RUN [--tuning]

It scores the run's test set and FLORES devtest, or with --tuning its validation set and FLORES dev.
"""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, cycle
from statistics import fmean
from typing import NamedTuple

from harness import print_row
from sacrebleu import sentence_chrf

import fedmt
from fedmt.config.corpus import Corpus
from fedmt.corpus.held_out import read_evaluation_set
from fedmt.inference.generator import Prompt
from fedmt.inference.scoring import Scorer
from fedmt.inference.translation import Problem
from fedmt.storage.run_directory import RunDirectory

# Independent of the product's patterns.
NUMBER_PATTERN, NAME_PATTERN = re.compile(r"\d+(?:[.,:]\d+)*"), re.compile(r"\b[A-Z][a-z]{2,}\b")
PLACEHOLDERS = ["{name}", "%s", "%(user)s", "{0}", "https://example.org/a?b=1", "ana@example.org", "🙂"]


class Case(NamedTuple):
    source: str
    expected: list[str]  # strings that the translation must contain


def read_flores(split: str) -> tuple[list[str], list[str]]:
    files = [f"public:corpora/flores200/{code}_Latn.{split}" for code in ("run", "eng")]
    pairs = read_evaluation_set(Corpus.model_validate(files), "run", "eng")
    return list(pairs.source), list(pairs.translation)


def read_training_words(run: RunDirectory) -> set[str]:
    corpora = (read_evaluation_set(corpus, name, "eng") for name, corpus in run.config.clients.items())
    lines = chain.from_iterable((*pairs.source, *pairs.translation) for pairs in corpora)
    return {word for line in lines for word in re.findall(r"[a-z]+", line.lower())}


def build_cases(
    sources: Sequence[str], flores: tuple[list[str], list[str]], training_words: set[str]
) -> dict[str, list[Case]]:
    """A FLORES name is a capitalized word of both sides that no client's corpus has, in any case."""
    name_cases = [
        Case(
            source,
            sorted(
                {
                    name
                    for name in NAME_PATTERN.findall(source)
                    if name in reference and name.lower() not in training_words
                }
            ),
        )
        for source, reference in zip(*flores, strict=True)
    ]
    unseen_names = list(dict.fromkeys(name for case in name_cases for name in case.expected))

    def insert_texts(texts: Sequence[str], is_first: bool = False) -> list[Case]:
        cases = []
        for source, text in zip([source for source in sources if " " in source], cycle(texts)):
            start, _, last_word = source.rpartition(" ")
            edited = f"{text} {source[0].lower()}{source[1:]}" if is_first else f"{start} {text} {last_word}"
            cases.append(Case(edited, [text]))
        return cases

    return {
        "Numbers in FLORES": [Case(source, NUMBER_PATTERN.findall(source)) for source in flores[0]],
        "Unseen names in FLORES": name_cases,
        "Placeholders, addresses and emoji, put into held-out sentences": insert_texts(PLACEHOLDERS),
        "Those names, put into held-out sentences": insert_texts(unseen_names),
        "Those names, put before held-out sentences": insert_texts(unseen_names, is_first=True),
    }


def count_survivors(cases: Sequence[Case], translations: Sequence[str]) -> int:
    return sum(
        min(count, len(re.findall(rf"(?<!\d){re.escape(text)}(?!\d|(?<=[a-z])[a-z])", translation)))
        for case, translation in zip(cases, translations, strict=True)
        for text, count in Counter(case.expected).items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    run = fedmt.open_run(arguments.run)
    translator = replace(fedmt.load_translator(run), log_warning=lambda _: None)
    files = run.valid_files if arguments.tuning else run.test_files[::2]
    held_out = [file.read_text("utf-8").splitlines() for file in files]
    flores = read_flores("dev" if arguments.tuning else "devtest")
    methods = translator.translate_unconstrained, translator.translate
    flores_outputs = [dict(zip(flores[0], method(flores[0]), strict=True)) for method in methods]

    def translate_twice(sources: Sequence[str]) -> list[list[str]]:
        return [
            [known[source] for source in sources] if sources[0] in known else method(sources)
            for method, known in zip(methods, flores_outputs, strict=True)
        ]

    print("| | The model alone | fedmt |\n|---|--:|--:|")
    for label, all_cases in build_cases(held_out[0], flores, read_training_words(run)).items():
        cases = [case for case in all_cases if case.expected]
        total = sum(len(case.expected) for case in cases)
        counts = (count_survivors(cases, texts) for texts in translate_twice([case.source for case in cases]))
        print_row(
            f"{label}: {total} in {len(cases)} sentences", *(f"{count / total:.1%}" for count in counts)
        )
    raw = translator.generator.generate_hypotheses(
        list(map(Prompt, flores[0])), translator.beam, allows_loops=True
    )
    print_row(
        f"FLORES lines that reach the length limit, of {len(raw):,}",
        sum(generation.is_truncated for generation in raw),
        sum(Problem.TRUNCATED in result.problems for result in translator.translate_texts(flores[0])),
    )
    for label, (sources, references) in (("Held-out", held_out), ("FLORES", flores)):
        print_row(
            f"{label} chrF++",
            *(f"{Scorer(references).compute_chrf(texts):.2f}" for texts in translate_twice(sources)),
        )
    scores: dict[bool, list[float]] = {False: [], True: []}
    for result, reference in zip(translator.translate_texts(held_out[0]), held_out[1], strict=True):
        is_unsure = any(sentence.result.is_unsure for sentence in result.sentences)
        scores[is_unsure].append(sentence_chrf(result.text, [reference], word_order=2).score)
    for is_unsure, label in ((True, "marked unsure"), (False, "not marked")):
        print(f"{len(scores[is_unsure])} held-out sentences {label}: chrF++ {fmean(scores[is_unsure]):.1f}")


if __name__ == "__main__":
    main()
