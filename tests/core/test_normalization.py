import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedmt.core.normalization import normalize_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Amazi\u00a0y’ukunywa\t“ubu” ", 'Amazi y\'ukunywa "ubu"'),
        (unicodedata.normalize("NFD", "Inká zĭra"), "Inká zĭra"),
        ("\ufeffum\u00adwa\u200bna \x1b[31mred\x1b[0m\x07", "umwana red"),
        ("می\u200cروم ngʼombe m²", "می\u200cروم ngʼombe m²"),
    ],
)
def test_normalization_preserves_spelling_and_removes_invisible_characters(text, expected):
    assert normalize_text(text) == expected


@given(st.text(st.characters(exclude_categories=())))
def test_normalization_is_idempotent_and_removes_control_characters(text):
    normalized = normalize_text(text)
    assert normalize_text(normalized) == normalized
    assert not {unicodedata.category(character) for character in normalized} & {"Cc", "Cs", "Zl", "Zp"}


def test_only_the_mongolian_suffix_separator_is_kept_also_by_an_exported_tokenizer():
    from fedmt.models.transformer_export import _build_normalizer

    text = "ᠭᠡᠷ\u202fᠲᠦ  ᠪᠢ \u202fᠲᠦ 10\u202fkm\u202f!"
    assert normalize_text(text) == _build_normalizer().normalize_str(text) == "ᠭᠡᠷ\u202fᠲᠦ ᠪᠢ ᠲᠦ 10 km !"
