"""The demo's corpora: a family of synthetic languages, each paired with simple English.

The family has noun classes that adjectives and verbs agree with, and verb prefixes for negation,
subject and tense. The unrelated language has suffixes, case marking and verb-final word order.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from fedmt.core.filesystem import get_cache_directory, write_atomically
from fedmt.errors import FedmtError, format_suggestion

_NOUN_CLASSES = (
    "farmer teacher girl boy king doctor singer hunter neighbour driver nurse cook dancer judge weaver "
    "friend sister brother baker painter soldier student uncle trader queen sailor guard poet",
    "goat cow bird lion dog cat snake frog rabbit horse monkey elephant duck bee leopard spider "
    "camel donkey eagle lizard owl parrot rat turtle zebra crow hen pig",
    "basket drum pot boat stone letter chair table door blanket spear cup rope lamp book hat "
    "bottle bucket candle coat flag hammer ladder mirror needle pillow plate spoon",
)
_VERBS = (
    "help follow want paint watch lift pull push clean visit count call kick touch cover greet guide "
    "need pass fetch warn wash answer attack borrow collect defend deliver discover expect guard "
    "inspect mention protect remember respect return select support thank"
)
_ADJECTIVES = (
    "big small old young red black white good bad tall short heavy quiet strong weak new green dirty "
    "thin round pretty strange wet dry"
)
_LOCATIONS = "river market forest village hill school road garden lake bridge field house"
_GRAMMATICAL_MARKERS = ("not", "past", "present", "future", "near", "object", "plural")
_CLASS_BY_NOUN = {noun: index for index, nouns in enumerate(_NOUN_CLASSES) for noun in nouns.split()}
_ROOTS = list(dict.fromkeys([*_CLASS_BY_NOUN, *f"{_VERBS} {_ADJECTIVES} {_LOCATIONS}".split()]))
_AFFIXES = [
    *_GRAMMATICAL_MARKERS,
    *(
        f"{part_of_speech}{noun_class}{is_plural}"
        for part_of_speech in ("noun", "verb")
        for noun_class in range(3)
        for is_plural in (0, 1)
    ),
]

type Lexicon = dict[str, str]


@dataclass(frozen=True)
class _NounPhrase:
    noun: str
    is_plural: bool
    adjective: str | None

    @property
    def agreement(self) -> str:
        return f"{_CLASS_BY_NOUN[self.noun]}{self.is_plural:d}"


@dataclass(frozen=True)
class _Clause:
    subject: _NounPhrase
    verb: str
    object: _NounPhrase
    tense: str
    is_negated: bool
    location: str | None


def get_demo_file(name: str) -> Path:
    """The corpus as a TSV file in the cache."""
    text = "".join(f"{source}\t{english}\n" for source, english in generate_demo_pairs(name))
    path = get_cache_directory("demo") / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:12]}.tsv"
    if not path.exists():
        write_atomically(path, text)
    return path


def generate_demo_pairs(name: str) -> list[tuple[str, str]]:
    base_lexicon = _generate_lexicon("family", "bgkmnrstvyz", "aeiou")
    corpora: dict[str, tuple[int, Callable[[_Clause, Lexicon], list[str]], Lexicon]] = {
        "target": (500, _render_with_prefixes, base_lexicon),
        "sibling": (3000, _render_with_prefixes, _derive_lexicon(base_lexicon, "sibling", 0.08, {"z": "j"})),
        "cousin": (
            3000,
            _render_with_prefixes,
            _derive_lexicon(base_lexicon, "cousin", 0.8, {"r": "l", "k": "c", "g": "h"}),
        ),
        "unrelated": (3000, _render_with_suffixes, _generate_lexicon("unrelated", "dfhlpqwx", "aäöy")),
        "misaligned": (
            3000,
            _render_with_prefixes,
            _derive_lexicon(base_lexicon, "misaligned", 0.3, {"v": "w"}),
        ),
    }
    if name not in corpora:
        raise FedmtError(f"there is no demo corpus '{name}': {format_suggestion(name, corpora)}")
    pair_count, render_source, lexicon = corpora[name]
    random = Random(name)
    clauses = [_sample_clause(random) for _ in range(pair_count)]
    sources = [_format_sentence(render_source(clause, lexicon)) for clause in clauses]
    translations = [_format_sentence(_render_english(clause)) for clause in clauses]
    if name == "misaligned":
        translations = translations[1:] + translations[:1]
    return list(zip(sources, translations, strict=True))


def _generate_lexicon(seed: str, consonants: str, vowels: str) -> Lexicon:
    random = Random(seed)
    lexicon: Lexicon = {}
    for gloss in _AFFIXES + _ROOTS:
        while gloss not in lexicon:
            syllable_count = 1 if gloss in _AFFIXES else random.choice((2, 2, 3))
            form = "".join(random.choice(consonants) + random.choice(vowels) for _ in range(syllable_count))
            if form not in lexicon.values():
                lexicon[gloss] = form
    return lexicon


def _derive_lexicon(
    parent_lexicon: Lexicon, seed: str, replacement_rate: float, sound_changes: dict[str, str]
) -> Lexicon:
    """A daughter language: words are replaced at `replacement_rate`, or undergo sound changes."""
    random, replacements = Random(seed), _generate_lexicon(seed, "bdfgkmnpstw", "aeiou")
    character_map = str.maketrans(sound_changes)
    return {
        gloss: replacements[gloss] if random.random() < replacement_rate else form.translate(character_map)
        for gloss, form in parent_lexicon.items()
    }


def _sample_clause(random: Random) -> _Clause:
    def sample_word(word_list: str) -> str:
        # Zipfian frequencies: a small corpus lacks rare words, which helper languages then supply.
        words = word_list.split()
        return random.choices(words, [1 / (rank + 2) for rank in range(len(words))])[0]

    def sample_phrase(noun_classes: tuple[str, ...]) -> _NounPhrase:
        adjective = sample_word(_ADJECTIVES) if random.random() < 0.4 else None
        return _NounPhrase(sample_word(random.choice(noun_classes)), random.random() < 0.35, adjective)

    return _Clause(
        subject=sample_phrase(_NOUN_CLASSES[:2]),
        verb=sample_word(_VERBS),
        object=sample_phrase(_NOUN_CLASSES),
        tense=random.choice(("past", "present", "future")),
        is_negated=random.random() < 0.2,
        location=sample_word(_LOCATIONS) if random.random() < 0.25 else None,
    )


def _render_english(clause: _Clause) -> list[str]:
    def render_phrase(phrase: _NounPhrase) -> list[str]:
        return ["the", phrase.adjective or "", phrase.noun + "s" * phrase.is_plural]

    verb, is_plural = clause.verb, clause.subject.is_plural
    if clause.tense == "future":
        verb_group = f"will not {verb}" if clause.is_negated else f"will {verb}"
    elif clause.tense == "past":
        verb_group = f"did not {verb}" if clause.is_negated else verb.removesuffix("e") + "ed"
    elif clause.is_negated:
        verb_group = f"do not {verb}" if is_plural else f"does not {verb}"
    else:
        verb_group = verb if is_plural else verb + ("es" if verb.endswith(("sh", "ch", "ss")) else "s")
    location = f"near the {clause.location}" if clause.location else ""
    return [*render_phrase(clause.subject), verb_group, *render_phrase(clause.object), location]


def _render_with_prefixes(clause: _Clause, lexicon: Lexicon) -> list[str]:
    def render_phrase(phrase: _NounPhrase) -> list[str]:
        prefix = lexicon[f"noun{phrase.agreement}"]
        return [prefix + lexicon[root] for root in (phrase.noun, phrase.adjective) if root]

    negation = lexicon["not"] * clause.is_negated
    verb = (
        negation + lexicon[f"verb{clause.subject.agreement}"] + lexicon[clause.tense] + lexicon[clause.verb]
    )
    location = f"{lexicon['near']} {lexicon[clause.location]}" if clause.location else ""
    return [*render_phrase(clause.subject), verb, *render_phrase(clause.object), location]


def _render_with_suffixes(clause: _Clause, lexicon: Lexicon) -> list[str]:
    def render_phrase(phrase: _NounPhrase, case_suffix: str) -> list[str]:
        noun = lexicon[phrase.noun] + lexicon["plural"] * phrase.is_plural + case_suffix
        return [lexicon[phrase.adjective] if phrase.adjective else "", noun]

    location = lexicon[clause.location] + lexicon["near"] if clause.location else ""
    verb = lexicon[clause.verb] + lexicon["not"] * clause.is_negated + lexicon[clause.tense]
    return [
        location,
        *render_phrase(clause.subject, ""),
        *render_phrase(clause.object, lexicon["object"]),
        verb,
    ]


def _format_sentence(words: list[str]) -> str:
    return " ".join(filter(None, words)).capitalize() + "."
