"""The validation and test sets, and their copies in run, comparison and deployment directories."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fedmt.config.corpus import Corpus
from fedmt.config.schema import Config
from fedmt.core.filesystem import write_lines
from fedmt.corpus.cleaning import compute_sentence_hashes
from fedmt.corpus.pairs import Pairs
from fedmt.storage.run_directory import RunDirectory


@dataclass(frozen=True)
class HeldOutSets:
    valid: Pairs
    test: Pairs

    def compute_hashes(self) -> bytes:
        """The hashes by which clients drop overlapping pairs. Sorted, to hide which sentences are paired."""
        return b"".join(sorted(compute_sentence_hashes([*self.valid, *self.test])))

    def describe_contents(self) -> dict[str, str]:
        """Each set's size and digest, for change detection."""
        pairs_by_label = {"the validation set": self.valid, "the test set": self.test}
        texts = {
            label: "\n".join(pairs.source + pairs.translation).encode()
            for label, pairs in pairs_by_label.items()
        }
        return {
            label: f"{len(pairs_by_label[label])} pairs ({hashlib.sha256(text).hexdigest()[:16]})"
            for label, text in texts.items()
        }


def read_stored_sets(run: RunDirectory) -> HeldOutSets:
    def read_pairs(name: str) -> Pairs:
        sides = [
            (run.path / f"{name}.{suffix}").read_bytes().decode().removesuffix("\n").split("\n")
            for suffix in ("src", "ref")
        ]
        return Pairs(*run.config.language_pair.orient_sides(sides[0], sides[1], run.config.shared_language))

    return HeldOutSets(read_pairs("valid"), read_pairs("test"))


def write_held_out_set(held_out: HeldOutSets, name: str, config: Config, directory: Path) -> Corpus:
    """Write the set `valid` or `test` as aligned text files, and return the settings that read it."""
    files = {side: directory / f"{name}.{side}.txt" for side in ("source", "translation")}
    for side, file in files.items():
        write_lines(file, getattr(getattr(held_out, name), side))
    configured_corpus = getattr(config, name)
    # A set split from the target's corpus is covered by the alignment check of that corpus.
    return Corpus.model_validate(
        files | {"check_alignment": bool(configured_corpus and configured_corpus.check_alignment)}
    )
