import pytest
from corpus_samples import RESAVES, format_tmx, read_pairs


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("one<br/>two", "one two"),
        ('one<ph type="lb"/>two', "one two"),
        ("one<ph>\\tab </ph>two", "one two"),
        ('one.<ph x="1"/>Two', "one. Two"),
        ("one<ept>&lt;/p&gt;</ept><bpt>&lt;p&gt;</bpt>two", "one two"),
        ('one<ph x="1"/>.', "one."),
        ("<bpt>&lt;b&gt;</bpt>O<ept>&lt;/b&gt;</ept>ne", "One"),
        ("<ph>&lt;b&gt;</ph>O<ph>&lt;/b&gt;</ph>ne <hi>two</hi>", "One two"),
        ('我们<ph x="1"/>走', "我们走"),
        ("one\x0btwo\x01 three&#xB;four&#2;", "one two three four"),
    ],
)
@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_inline_codes_and_control_characters_keep_word_boundaries(write_file, markup, expected, resave):
    file = write_file("a.tmx", resave(format_tmx([{"rn": "Ego", "en": markup}])))
    assert list(read_pairs(file)) == [("Ego", expected)]


def test_tags_of_one_language_are_merged(write_file):
    tags = [("sw-KE", "en"), ("sw-TZ", "en-US"), ("swh", "eng"), ("SW", "en_GB")]
    file = write_file(
        "a.tmx", format_tmx([{own: f"Ndiyo {own}", other: f"Yes {other}"} for own, other in tags])
    )
    assert list(read_pairs(file, "swh")) == [(f"Ndiyo {own}", f"Yes {other}") for own, other in tags]


def test_a_requested_region_or_script_is_kept_apart(write_file):
    unit = {"pt-BR": "ônibus", "pt-PT": "autocarro", "sr-Latn": "autobus", "sr-Cyrl": "аутобус", "en": "bus"}
    file = write_file("a.tmx", format_tmx([unit]))
    assert read_pairs(file, "pt-BR").source == ["ônibus"]
    assert read_pairs(file, "por").source == ["ônibus", "autocarro"]
    assert read_pairs(file, "srp_Cyrl").source == ["аутобус"]
