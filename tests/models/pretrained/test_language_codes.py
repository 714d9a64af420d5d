"""Which token a pretrained model gets for each language."""

import pytest
from langcodes import Language
from support import BANTU
from transformers.models.m2m_100 import tokenization_m2m_100
from transformers.models.mbart import tokenization_mbart
from transformers.models.mbart50 import tokenization_mbart50
from transformers.models.nllb import tokenization_nllb

from fedmt import FedmtError
from fedmt.config.loader import load_config
from fedmt.config.models import PretrainedSettings
from fedmt.models.pretrained.tokenizer import PretrainedTokenizer
from fedmt.models.pretrained.vocabulary_extension import (
    VocabularyExtension,
    _find_language_token,
    add_languages,
)

MODEL_CODES = {
    "nllb": tokenization_nllb.FAIRSEQ_LANGUAGE_CODES,
    "m2m100": tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"],
    "mbart": tokenization_mbart.FAIRSEQ_LANGUAGE_CODES,
    "mbart50": tokenization_mbart50.FAIRSEQ_LANGUAGE_CODES,
}
FROM_ENGLISH, INTO_ENGLISH = load_config(BANTU, ["from=eng"]), load_config(BANTU)


def resolve_code(language, kind):
    return _find_language_token(
        language, {code: code for code in MODEL_CODES[kind]}, PretrainedSettings(name=kind)
    )


def build_tokenizer(directory, languages, config, vocabulary="{}", target=None):
    """The tokenizer of a new run, or of one that continues from `vocabulary`."""
    settings = PretrainedSettings(name=str(directory))
    parent = PretrainedTokenizer(settings, vocabulary, "eng")
    pairs = list(map(config.get_language_pair, languages))
    target_pair = config.get_language_pair(target or languages[0])
    extension = add_languages(parent.extension, parent.backend, settings, pairs, target_pair, "eng")
    return PretrainedTokenizer(settings, extension.model_dump_json(), "eng")


def get_tags(tokenizer, *languages, config=FROM_ENGLISH):
    return [
        tokenizer.backend.convert_ids_to_tokens(
            list(tokenizer.get_template(config.get_language_pair(code)).input_prefix)
        )
        for code in languages
    ]


@pytest.mark.parametrize("kind", MODEL_CODES)
def test_every_model_code_is_resolved_from_its_iso_639_codes(kind):
    subtags = [code.partition("_")[0] for code in MODEL_CODES[kind]]
    for code, subtag in zip(MODEL_CODES[kind], subtags, strict=True):
        assert resolve_code(code, kind) == resolve_code(code.lower().replace("_", "-"), kind) == code
        alpha3 = "nso" if subtag == "ns" else Language.get(subtag, normalize=False).to_alpha3()
        for spelling in {subtag, alpha3, str(Language.get(alpha3))}:
            if subtags.count(subtag) == 1:
                assert resolve_code(spelling, kind) == code
            else:
                with pytest.raises(FedmtError, match=f"may be the model's {subtag}_.* or {subtag}_"):
                    resolve_code(spelling, kind)


@pytest.mark.parametrize(
    ("language", "nllb", "m2m100", "mbart50"),
    [
        ("que", "quy_Latn", None, None),
        ("pus", "pbt_Arab", "ps", "ps_AF"),
        ("pbt", "pbt_Arab", "ps", "ps_AF"),
        ("ful", "fuv_Latn", "ff", None),
        ("fuv", "fuv_Latn", "ff", None),
        ("nor", "nob_Latn", "no", None),
        ("nob", "nob_Latn", "no", None),
        ("nno", "nno_Latn", None, None),
        ("nso", "nso_Latn", "ns", None),
        ("Northern Sotho", "nso_Latn", "ns", None),
        ("twi", "twi_Latn", None, None),
        ("aka", "aka_Latn", None, None),
        ("fat", None, None, None),
        ("prs", "prs_Arab", None, None),
        ("Dari", "prs_Arab", None, None),
        ("fas", "pes_Arab", "fa", "fa_IR"),
        ("swa", "swh_Latn", "sw", "sw_KE"),
        ("swh", "swh_Latn", "sw", "sw_KE"),
        ("swc", None, None, None),
        ("Congo Swahili", None, None, None),
        ("quz", None, None, None),
        ("ara", "arb_Arab", "ar", "ar_AR"),
        ("msa", "zsm_Latn", "ms", None),
        ("cmn_Hans", "zho_Hans", "zh", "zh_CN"),
        ("fil", "tgl_Latn", "tl", "tl_XX"),
        ("ger", "deu_Latn", "de", "de_DE"),
        ("pt-BR", "por_Latn", "pt", "pt_XX"),
        ("Ikirundi", "run_Latn", None, None),
        ("srp_Latn", None, "sr", None),
        ("English notes", None, None, None),
    ],
)
def test_macrolanguages_and_their_members_resolve(language, nllb, m2m100, mbart50):
    assert [resolve_code(language, kind) for kind in ("nllb", "m2m100", "mbart50")] == [nllb, m2m100, mbart50]


@pytest.mark.parametrize(
    ("kind", "swahili"), [("nllb", "swh_Latn"), ("m2m100", "__sw__"), ("mbart50", "sw_KE")]
)
def test_congo_swahili_gets_a_new_token_initialized_from_swahili(kind, swahili, model_directories):
    extension = build_tokenizer(model_directories[kind], ["swc", "swh", "fin"], INTO_ENGLISH).extension
    assert (extension.codes["swc"], extension.codes["swh"]) == ("__swc__", swahili)
    assert extension.added == {"__swc__": [swahili]}


@pytest.mark.parametrize("config", [FROM_ENGLISH, INTO_ENGLISH])
def test_bilingual_marian_gets_no_tag(config, model_directories):
    tokenizer = build_tokenizer(model_directories["marian"], ["run"], config)
    assert (
        get_tags(tokenizer, "run") == [[]]
        and not tokenizer.build_prompt(config.language_pair)
        and not tokenizer.extension.added
    )


def test_bilingual_marian_tags_only_helper_output_languages(model_directories):
    tokenizer = build_tokenizer(model_directories["marian"], ["run", "kin"], FROM_ENGLISH, target="run")
    assert get_tags(tokenizer, "run", "kin") == [[], [">>kin<<"]]

    vocabulary = tokenizer.extension.model_dump_json()
    for target in ("run", "kin", "lug"):
        continued = build_tokenizer(
            model_directories["marian"], ["run", "kin", "lug"], FROM_ENGLISH, vocabulary, target=target
        )
        assert get_tags(continued, "run", "kin", "lug") == [[], [">>kin<<"], [">>lug<<"]]
    assert get_tags(
        build_tokenizer(model_directories["marian"], ["lug"], FROM_ENGLISH, vocabulary), "lug"
    ) == [[]]


def test_bilingual_marian_run_translates_into_its_target_without_a_tag(fine_tune):
    run = fine_tune("marian", "from=eng", "budget.batches=6", "validation.times=1")
    assert VocabularyExtension.model_validate_json(run.vocabulary_file.read_text()).codes["run"] == ""


def test_stored_run_keeps_its_tags(model_directories):
    stored = VocabularyExtension(codes={"run": ">>run<<"}, added={">>run<<": ["</s>"]})
    tokenizer = build_tokenizer(model_directories["marian"], ["run"], FROM_ENGLISH, stored.model_dump_json())
    assert tokenizer.extension == stored and get_tags(tokenizer, "run") == [[">>run<<"]]


def test_multilingual_marian_tags_every_output_language(model_directories):
    tokenizer = build_tokenizer(model_directories["marian_multilingual"], ["run", "lug"], FROM_ENGLISH)
    assert get_tags(tokenizer, "run", "lug") == [[">>run<<"], [">>lug<<"]]
    assert tokenizer.extension.added == {">>run<<": [">>lug<<"]}
