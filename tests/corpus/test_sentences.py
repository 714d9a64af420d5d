"""Mojibake, encodings, escapes, placeholders, word counts and mixed code points."""

import pytest
from corpus_samples import HEADER, PAIRS, format_tsv, get_read_error, open_corpus, read_pairs

from fedmt.corpus.sentences import count_words, is_mojibake, normalize_sentence, unescape_moses

TEXTS = [
    "Дети пишут.",
    "Děti čtou",
    "à la",
    "It’s",
    "孩子们",
    "ሰላም ነው",
    "مرحبا بك",
    "Γεια σου",
    "नमस्ते",
    "ɛyɛ dɛ",
    "así",
    "ok 😀",
]


@pytest.mark.parametrize("encoding", ["sloppy-windows-1252", "latin-1"])
def test_mojibake_in_any_script_is_dropped(create_corpus, encoding):
    import ftfy.bad_codecs  # noqa: F401  registers the codec

    garbled_pairs = [(text.encode().decode(encoding), "Hello.") for text in TEXTS]
    corpus = open_corpus(create_corpus([*garbled_pairs, *((text, "Hello.") for text in TEXTS)]))
    assert (len(corpus), corpus.dropped) == (len(TEXTS), {"garbled": len(TEXTS)})


@pytest.mark.parametrize(
    "text", ["ÂŠŠ LIJ VÄÄŽNAI.", "Âšš lij", "ÅŽŽ MÕŠ", "VÝŠKA MŮŽE", "NÃO É…", "«ALLÉ»", "Ọ̀rọ̀ àti", "a\x85é"]
)
def test_valid_text_is_not_mojibake(text):
    assert not is_mojibake(text)


@pytest.mark.parametrize(
    ("language", "text", "encoding"),
    [
        ("ces", "Děti čtou", "windows-1250"),
        ("hun", "Tűz", "latin2"),
        ("hun", "Erős fű", "cp1250"),
        ("tur", "Şu ağaç", "cp1254"),
        ("rus", "Дети", "koi8-r"),
        ("jpn", "子供", "shift_jis"),
    ],
)
def test_another_code_page_requires_the_encoding_setting(write_file, language, text, encoding):
    content = f"{language}\teng\n{text}\tHello.\n"
    files = [write_file("a.tsv", content.encode(encoding)), write_file("b.tsv", content)]
    assert "`encoding`" in get_read_error(files, language)
    assert list(read_pairs({"files": files, "encoding": encoding}, language)) == [(text, "Hello.")] * 2


def test_windows_1252_is_reported_where_another_code_page_would_differ(write_file):
    def read_warnings(text, **settings):
        return read_pairs(
            {"files": write_file("a.tsv", format_tsv([HEADER, (text, "Yes")]).encode("cp1252")), **settings}
        ).warnings

    assert "Windows-1252" in read_warnings("Ntà kibazo")[0]
    assert read_warnings("Inká y’iwe") == read_warnings("Ntà kibazo", encoding="latin-1") == []


def test_moses_escapes_are_undone_once_and_for_all(create_corpus):
    escaped = "Ng&apos;ombe &quot; &amp;lt; &#91; 3 @.@ 5 well @-@ known AT&T a@b.c &copy"
    expected = "Ng'ombe \" < [ 3.5 well-known AT&T a@b.c &copy"
    assert list(open_corpus(create_corpus([(escaped, "Yes")]))) == [(expected, "Yes")]
    assert unescape_moses(expected) == expected


def test_placeholders_are_dropped_from_training_and_held_out_sets(create_corpus):
    corpus = create_corpus(
        [
            PAIRS[0],
            ("...", "One."),
            ("Ego.", "…"),
            ("[. . .]", "Two."),
            ("-", "Three."),
            ("... ego", "... yes"),
        ]
    )
    assert open_corpus(corpus).dropped == read_pairs(corpus).dropped == {"placeholder": 4}


@pytest.mark.parametrize(
    ("text", "word_count"),
    [
        ("one\u200btwo three", 3),
        ("孩子在学校读书。", 4),
        ("ฉันอยากไปตลาด", 4),
        ("ខ្ញុំ\u200bចង់\u200bទៅ\u200bផ្សារ។", 4),
        ("ሰላም፡ነው።", 2),
        ("ᠭᠡᠷ\u202fᠲᠦ ᠪᠢ", 2),
        ("dix\u202fkm", 2),
    ],
)
def test_words_are_counted_in_any_script(create_corpus, text, word_count):
    assert count_words(normalize_sentence(text)) == word_count
    corpus = create_corpus([(text, " ".join(["word"] * word_count)), ("a " * 9, "b " * 9)])
    assert open_corpus(corpus, min_words=word_count, max_words=word_count).dropped == {"too long": 1}


def test_mixed_code_points_are_reported_per_language(create_corpus):
    pairs = [("sääʹmǩiõl", "It's one."), ("peiʹvv", "It's two.")]
    assert open_corpus(create_corpus(pairs)).warnings == []
    (warning,) = open_corpus(create_corpus([*pairs, ("sää´m", "Three.")])).warnings
    assert "the run text" in warning and "U+00B4 (1), U+02B9 (2)" in warning


def test_a_repeated_header_is_skipped_although_normalization_changes_it(write_file):
    header = ("Kirundi\u00a0text", "English")
    assert (
        list(read_pairs(write_file("a.tsv", format_tsv([header, PAIRS[0], header, PAIRS[1]])))) == PAIRS[:2]
    )
