"""Time and memory to read, clean and tokenize a corpus, and to start again from the cache.

    python benchmarks/corpus.py [--pairs 1000000]

The corpus is generated: a TSV of random words with Zipf's frequencies, 3 to 20 words a side, with a curly
apostrophe or a tone mark in many sentences. Each start is a new process, and its imports are timed too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import NamedTuple

from fedmt.config.corpus import Corpus, Filters
from fedmt.config.models import TransformerSettings
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.training import open_training_corpus
from fedmt.tokenization.token_cache import load_token_sequences
from fedmt.tokenization.tokenizer import UnigramTokenizer
from fedmt.tokenization.vocabulary import count_tokens, train_vocabulary

HELD_OUT_HASHES = Random(0).randbytes(8 * 1600)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def write_corpus(path: Path, pair_count: int) -> None:
    random = Random(0)
    frequencies = list(accumulate(1 / rank for rank in range(1, 30_001)))

    def generate_lexicon(consonants: list[str], vowels: str, max_syllables: int) -> list[str]:
        syllables = [consonant + vowel for consonant in consonants for vowel in vowels]
        return ["".join(random.choices(syllables, k=random.randint(1, max_syllables))) for _ in frequencies]

    lexicons = (
        generate_lexicon([*"bgkmnrstvyz" * 8, "y’"], "aeiou" * 8 + "á", 4),
        generate_lexicon([*"cdfhlpstw"], "aeio", 3),
    )
    with path.open("w", encoding="utf-8") as file:
        file.write("qaa\teng\n")
        for _ in range(pair_count):
            length = random.randint(3, 20)
            sides = (" ".join(random.choices(words, cum_weights=frequencies, k=length)) for words in lexicons)
            file.write("\t".join(f"{side.capitalize()}." for side in sides) + "\n")


def write_tokenizer(corpus: Path, path: Path) -> None:
    sample = open_training_corpus(Corpus(files=(str(corpus),)), "qaa", "eng", Filters(), b"").sample_pairs(
        8000
    )
    size, sides = TransformerSettings().vocabulary, (sample.source, sample.translation)
    vocabulary = train_vocabulary(
        lambda draft: [(1, count_tokens(side, size, draft)) for side in sides], size, []
    )
    vocabulary.save(str(path))


def load_corpus(corpus: str, tokenizer: str) -> None:
    """A client's work before its first batch."""
    training = open_training_corpus(Corpus(files=(corpus,)), "qaa", "eng", Filters(), HELD_OUT_HASHES)
    vocabulary = Path(tokenizer).read_text("utf-8")
    source, translation = load_token_sequences(
        training, UnigramTokenizer(vocabulary, "eng"), LanguagePair("qaa", "eng")
    )
    print(f"{len(training):>11,} {len(source.ids) + len(translation.ids):>11,}", end="", flush=True)


def measure_start(label: str, corpus: Path, tokenizer: Path) -> Cost:
    print(f"{label:<13}", end="", flush=True)
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, __file__, "--start", corpus, tokenizer])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the measured process failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    cost = Cost(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, megabytes)
    print(f" {cost.seconds:>8.2f} {cost.cpu_seconds:>8.2f} {cost.megabytes:>8.0f}")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--start", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.start:
        return load_corpus(*arguments.start)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["FEDMT_CACHE"] = directory
        sample, small, large, tokenizer = (
            Path(directory, name) for name in ("a.tsv", "b.tsv", "c.tsv", "t.json")
        )
        for path, pair_count in (sample, 8000), (small, arguments.pairs // 10), (large, arguments.pairs):
            write_corpus(path, pair_count)
        write_tokenizer(sample, tokenizer)
        print(f"{arguments.pairs:,} pairs in {large.stat().st_size / 1e6:.0f} MB, on {os.cpu_count()} cores")
        print(f"{'':<13}{'pairs kept':>11} {'tokens':>11} {'seconds':>8} {'CPU s':>8} {'peak MB':>8}")
        small_cost, large_cost = (
            measure_start("a tenth", small, tokenizer),
            measure_start("first start", large, tokenizer),
        )
        measure_start("second start", large, tokenizer)
    print(
        f"Ten times the pairs took {large_cost.seconds / small_cost.seconds:.1f} times the time "
        f"and {large_cost.cpu_seconds / small_cost.cpu_seconds:.1f} times the CPU."
    )


if __name__ == "__main__":
    main()
