"""Small, randomly initialized instances of upstream model and tokenizer classes."""

import io
import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from support import BANTU
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers.models.mbart import tokenization_mbart

import fedmt
from fedmt.corpus.demo import generate_demo_pairs

SENTENCES = [
    side
    for name in ("target", "sibling", "cousin")
    for pair in generate_demo_pairs(name)[:400]
    for side in pair
]
SENTENCES += ["translate Rundi Kinyarwanda Ganda to English:"] * 5
MODEL_SETTINGS = {"d_model": 32, "max_position_embeddings": 200, "dropout": 0.05, "init_std": 0.15} | {
    f"{stack}_{key}": size
    for stack in ("encoder", "decoder")
    for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 64))
}


def train_sentencepiece(directory):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=model,
        vocab_size=300,
        character_coverage=1,
        minloglevel=2,
        num_threads=1,
    )
    (directory / "subwords.spm").write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return str(directory / "subwords.spm"), [
        (processor.id_to_piece(index), processor.get_score(index)) for index in range(3, 300)
    ]


def write_vocabulary(directory, tokens):
    (directory / "subwords.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return str(directory / "subwords.json")


def create_nllb(directory):
    bpe_tokenizer = Tokenizer(models.BPE())
    bpe_tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>"]
    bpe_tokenizer.train_from_iterator(
        SENTENCES, trainers.BpeTrainer(vocab_size=300, special_tokens=special_tokens, show_progress=False)
    )
    bpe_definition = json.loads(bpe_tokenizer.to_str())["model"]
    tokenizer = transformers.NllbTokenizer(
        bpe_definition["vocab"], list(map(tuple, bpe_definition["merges"]))
    )
    # As in the released model, there are more embedding rows than tokens.
    config = transformers.M2M100Config(vocab_size=len(tokenizer) + 2, **MODEL_SETTINGS)
    return tokenizer, transformers.M2M100ForConditionalGeneration(config)


def create_m2m100(directory):
    model_file, scored_tokens = train_sentencepiece(directory)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *(token for token, _ in scored_tokens)]
    tokenizer = transformers.M2M100Tokenizer(write_vocabulary(directory, tokens), model_file)
    config = transformers.M2M100Config(vocab_size=len(tokens) + 108, **MODEL_SETTINGS)
    return tokenizer, transformers.M2M100ForConditionalGeneration(config).half()


def create_marian(directory, tags=()):
    model_file, scored_tokens = train_sentencepiece(directory)
    tokens = ["</s>", "<unk>", *(token for token, _ in scored_tokens), *tags, "<pad>"]
    tokenizer = transformers.MarianTokenizer(model_file, model_file, write_vocabulary(directory, tokens))
    pad_id = len(tokens) - 1
    config = transformers.MarianConfig(
        vocab_size=pad_id + 1,
        pad_token_id=pad_id,
        decoder_start_token_id=pad_id,
        scale_embedding=True,
        **MODEL_SETTINGS,
    )
    return tokenizer, transformers.MarianMTModel(config)


def create_marian_multilingual(directory):
    return create_marian(directory, [">>lug<<", ">>kin<<", ">>swh<<"])


class SentencePieceFiles:
    """A tokenizer stored without tokenizer.json, as mBART-50's is, so that loading must convert it."""

    def __init__(self, model_file, tokenizer_class):
        self.model_file, self.tokenizer_class = model_file, tokenizer_class

    def save_pretrained(self, directory):
        directory.mkdir(exist_ok=True)
        shutil.copy(self.model_file, directory / "sentencepiece.bpe.model")
        (directory / "tokenizer_config.json").write_text(
            json.dumps({"tokenizer_class": self.tokenizer_class})
        )


def create_mbart50(directory):
    model_file, _ = train_sentencepiece(directory)
    # 300 subword tokens, <pad>, 52 language codes and <mask>.
    config = transformers.MBartConfig(
        vocab_size=354, decoder_start_token_id=2, scale_embedding=True, **MODEL_SETTINGS
    )
    return SentencePieceFiles(model_file, "MBart50Tokenizer"), transformers.MBartForConditionalGeneration(
        config
    )


def create_mbart(directory):
    special_tokens = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    codes = [(token, 0.0) for token in (*tokenization_mbart.FAIRSEQ_LANGUAGE_CODES, "<mask>")]
    tokenizer = transformers.MBartTokenizer([*special_tokens, *train_sentencepiece(directory)[1], *codes])
    config = transformers.MBartConfig(vocab_size=len(tokenizer), scale_embedding=True, **MODEL_SETTINGS)
    return tokenizer, transformers.MBartForConditionalGeneration(config)


def create_t5(directory):
    scored_tokens = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *train_sentencepiece(directory)[1]]
    tokenizer = transformers.T5Tokenizer(
        scored_tokens + [(f"<extra_id_{index}>", 0.0) for index in range(99, -1, -1)]
    )
    config = transformers.T5Config(
        vocab_size=len(tokenizer) + 28,
        d_model=32,
        d_kv=16,
        d_ff=64,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
    )
    return tokenizer, transformers.T5ForConditionalGeneration(config)


@pytest.fixture(scope="session")
def model_directories(tmp_path_factory):
    """The directory of each kind of model."""
    directories = {}
    for create_model in (
        create_nllb,
        create_m2m100,
        create_marian,
        create_marian_multilingual,
        create_mbart,
        create_mbart50,
        create_t5,
    ):
        torch.manual_seed(0)
        kind = create_model.__name__.removeprefix("create_")
        directories[kind] = directory = tmp_path_factory.mktemp("models") / kind
        for component in create_model(directory.parent):
            component.save_pretrained(directory)
    return directories


@pytest.fixture
def fine_tune(model_directories, tmp_path):
    def train_model(kind, *overrides, name="run", **changes):
        model = [f"model.name={model_directories.get(kind, kind)}", "model.lr_scale=3"]
        return fedmt.train(BANTU | changes, [*model, *overrides], out=tmp_path / name)

    return train_model
