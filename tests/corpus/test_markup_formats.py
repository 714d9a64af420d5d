"""Subtitles, USFM, PO and XLIFF, and the markup that is rejected."""

import pytest
from corpus_samples import PAIRS, RESAVES, get_read_error, read_pairs

SOURCES, TRANSLATIONS = zip(*PAIRS[:2], PAIRS[3], strict=True)
EXPECTED = list(zip(SOURCES, TRANSLATIONS, strict=True))


def format_srt(cues):
    return "".join(
        f"{number}\n00:00:{start:02},100 --> 00:00:{stop:02},000\n{text}\n\n"
        for number, (start, stop, text) in enumerate(cues, 1)
    )


def format_timed_srt(texts, _):
    return format_srt(
        (3 * index, 3 * index + 2, f"<i>{text.replace(' ', '\n', 1)}</i>") for index, text in enumerate(texts)
    )


def format_vtt(texts, _):
    return "WEBVTT\nKind: captions\n\nSTYLE\n::cue {color: red}\n\n" + "".join(
        f"NOTE checked\n\ncue-{index}\n00:0{3 * index}.000 --> 00:0{3 * index + 2}.000 align:start\n"
        f"<v Ana>{text.replace(' ', ' <00:00:01.000>', 1)}</v>\n\n"
        for index, text in enumerate(texts)
    )


def format_usfm(texts, _, book="MAT"):
    first, second, third = texts
    head, tail = second.split(" ", 1)
    return (
        f"\\id {book} draft\n\\h Title\n\\mt1 Title\n\\ip Introduction\n\\c 1\n\\s1 Heading\n\\p\n"
        f"\\v 1 {first}\\f + \\fr 1:1 \\ft Note\\f*\n\\s2 Heading\n\\q1\n"
        f'\\v 2 \\w {head}|strong="G1"\\w*\\x - \\xt Gen 1:1\\x*\n\\q2 {tail}\n'
        f"\\c 2\n\\d Title\n\\v 1 \\wj {third}\\wj*\n"
    )


def format_po(texts, tag):
    header = f'# Comment\nmsgid ""\nmsgstr ""\n"PO-Revision-Date: YEAR-MO-DA\\n"\n"Language: {tag}\\n"\n\n'
    entries = "".join(
        f'#: app.c:1\nmsgctxt "menu"\nmsgid "{original}"\nmsgstr ""\n"{text[:5]}"\n"{text[5:]}"\n\n'
        for original, text in zip(TRANSLATIONS, texts, strict=True)
    )
    return (
        header
        + entries
        + (
            '#, fuzzy\nmsgid "Open"\nmsgstr "Ugara"\n\nmsgid "Quit"\nmsgstr ""\n\n'
            '#~ msgid "Old"\n#~ msgstr "Kera"\n'
        )
    )


def format_xliff_1(texts, tag):
    units = "".join(
        f'<trans-unit id="{index}"><source><g id="1">{original}</g></source>\n'
        f"<target>{text.replace(' ', '<x id="2" ctype="lb"/>', 1)}</target>"
        "<alt-trans><target>Kera</target></alt-trans><note>Note</note></trans-unit>\n"
        for index, (original, text) in enumerate(zip(TRANSLATIONS, texts, strict=True))
    )
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f'<file source-language="en-US" target-language="{tag}"><body><group>{units}</group>'
        '<trans-unit id="a"><source>Open</source><target state="needs-translation">Ugara</target>'
        "</trans-unit>"
        '<trans-unit id="b" translate="no"><source>Quit</source><target>Va</target></trans-unit>'
        "</body></file></xliff>\n"
    )


def format_xliff_2(texts, tag):
    segments = "".join(
        f'<segment><source>{original}</source><target><pc id="1">{text}</pc></target></segment>\n'
        for original, text in zip(TRANSLATIONS, texts, strict=True)
    )
    return (
        f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="{tag}">\n'
        f'<file id="f"><unit id="1">{segments}</unit></file></xliff>\n'
    )


FORMATS = {
    "srt": format_timed_srt,
    "vtt": format_vtt,
    "usfm": format_usfm,
    "po": format_po,
    "xlf": format_xliff_1,
    "xliff": format_xliff_2,
}


@pytest.fixture
def write_pair(write_file):
    return lambda suffix, source, translation: [
        write_file(f"a.run.{suffix}", source),
        write_file(f"a.eng.{suffix}", translation),
    ]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_two_files_yield_their_text_without_markup(write_pair, suffix, resave):
    files = write_pair(
        suffix, resave(FORMATS[suffix](SOURCES, "rn")), resave(FORMATS[suffix](TRANSLATIONS, "en"))
    )
    assert list(read_pairs(files)) == EXPECTED
    assert list(read_pairs({"source": files[0], "translation": files[1]})) == EXPECTED


@pytest.mark.parametrize("suffix", FORMATS)
def test_swapped_files_are_rejected(write_pair, suffix):
    files = write_pair(suffix, FORMATS[suffix](SOURCES, "rn"), FORMATS[suffix](TRANSLATIONS, "en"))
    error = get_read_error({"source": files[1], "translation": files[0]})
    assert "seem swapped" in error or "states the language en, expected run" in error


@pytest.mark.parametrize("suffix", ["po", "xlf", "xliff"])
def test_one_catalog_is_bilingual(write_file, suffix):
    assert list(read_pairs(write_file(f"app.{suffix}", FORMATS[suffix](SOURCES, "rn_BI")))) == EXPECTED
    assert "cannot determine" in get_read_error(write_file(f"app.{suffix}", FORMATS[suffix](SOURCES, "fr")))


def test_a_po_file_has_plurals_a_charset_and_a_language_in_its_path(write_file):
    text = (
        'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-2\\n"\n\n'
        'msgid "child"\nmsgid_plural "children"\nmsgstr[0] "dítě"\nmsgstr[1] "děti"\n'
    )
    file = write_file("cs/LC_MESSAGES/app.po", text.encode("iso8859-2"))
    assert list(read_pairs(file, "ces")) == [("dítě", "child"), ("děti", "children")]


def test_subtitles_are_aligned_by_time(write_pair):
    source = format_srt(
        [(1, 3, "Ego"), (3, 5, "cane."), (7, 8, "[indirimbo]"), (10, 12, "Oya."), (14, 16, "Amahoro.")]
    )
    pairs = read_pairs(
        write_pair("srt", source, format_srt([(1, 5, "Yes indeed."), (10, 12, "No."), (14, 16, "Peace.")]))
    )
    assert list(pairs) == [("Ego cane.", "Yes indeed."), ("Oya.", "No."), ("Amahoro.", "Peace.")]
    assert pairs.dropped == {"no counterpart": 1}


def test_subtitles_of_another_release_are_rejected(write_pair):
    cues = [(5 * index, 5 * index + 3, f"Text {index}") for index in range(8)]
    delayed_cues = [(start + 2, stop + 2, text) for start, stop, text in cues]
    assert "timings" in get_read_error(write_pair("srt", format_srt(cues), format_srt(delayed_cues)))


def test_verse_ranges_are_merged_and_missing_verses_dropped(write_pair):
    source = "\\id MAT\n\\c 1\n\\p\n\\v 1-2 Ego cane.\n\\v 4a Oya\n\\v 4b namba.\n\\v 5-6 Amahoro.\n"
    translation = (
        "\\id MAT\n\\c 1\n\\p\n\\v 1 Yes\n\\v 2 indeed.\n\\v 3 Extra.\n\\v 4 Not at all.\n\\v 6 Half.\n"
    )
    pairs = read_pairs(write_pair("usfm", source, translation))
    assert list(pairs) == [("Ego cane.", "Yes indeed."), ("Oya namba.", "Not at all.")]
    assert pairs.dropped == {"no counterpart": 2}


def test_books_are_matched_by_their_codes(write_file, tmp_path):
    write_file("bibles/run/41MATBIR.SFM", format_usfm(SOURCES, ""))
    write_file("bibles/run/42MRKBIR.SFM", format_usfm(SOURCES, "", "MRK"))
    write_file("bibles/web/70-MATeng-web.usfm", format_usfm(TRANSLATIONS, ""))
    bibles = tmp_path / "bibles"
    for corpus in bibles, {"source": bibles / "run", "translation": bibles / "web"}:
        pairs = read_pairs(corpus)
        assert list(pairs) == EXPECTED and "no book MRK" in pairs.warnings[0]


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("xml", "<doc/>", "unsupported format .xml"),
        ("ttml", "<tt/>", "unsupported format .ttml"),
        ("txt", '<doc lang="rn">\n<seg>Ego</seg>', "XML, SGML or HTML"),
        *(
            ("txt", FORMATS[suffix](SOURCES, "rn"), f"rename it to .{suffix}")
            for suffix in ("srt", "vtt", "usfm", "po")
        ),
        ("srt", "Ego", "no subtitles"),
        ("usfm", "Ego", "not a USFM book"),
        ("po", "Ego", "line 1 is not valid"),
        ("po", 'msgid ""\nmsgstr "Content-Type: text/plain; charset=none"', "unknown encoding"),
        ("xlf", "<xliff>", "not well-formed"),
    ],
)
def test_markup_is_never_read_as_lines(write_pair, suffix, content, message):
    assert message in get_read_error(write_pair(suffix, content, content))
