"""chrF++, BLEU and spBLEU from sacreBLEU, with their signatures."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import regex
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from fedmt.config.schema import Scoring
from fedmt.core.download import download_file
from fedmt.core.filesystem import get_cache_directory
from fedmt.errors import FedmtError
from fedmt.storage.schemas import Scores

_LETTER_PATTERN, _HAN_PATTERN = regex.compile(r"[\p{L}\p{M}]"), regex.compile(r"\p{Han}")
# Scripts without spaces between words. The line-break class SA covers Thai, Lao, Khmer and Myanmar.
_UNSPACED_SCRIPT_PATTERN = regex.compile(
    r"[\p{Line_Break=SA}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}]"
)


class SubwordSplitter:
    """spBLEU's tokenizer. sacreBLEU's own download may exit the process, or cache an empty file."""

    def __init__(self, name: str, model_file: str | None) -> None:
        from sacrebleu.tokenizers.tokenizer_spm import SPM_MODELS
        from sentencepiece import SentencePieceProcessor

        path = Path(model_file) if model_file else _download_spbleu_model(name, SPM_MODELS[name]["url"])
        content, self._processor = path.read_bytes(), SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(content)
            self._processor.EncodeAsPieces("")
        except RuntimeError:
            if not model_file:
                path.unlink()
            raise FedmtError(f"{path} is not a SentencePiece model, which spBLEU requires") from None
        # A user-supplied file may differ from the named model, so the signature includes its hash.
        self.signature = f"{name}-{hashlib.sha256(content).hexdigest()[:8]}" if model_file else name

    def __call__(self, line: str) -> str:
        return " ".join(self._processor.EncodeAsPieces(line))


def create_subword_splitter(settings: Scoring) -> SubwordSplitter | None:
    return SubwordSplitter(settings.spbleu, settings.spbleu_model) if settings.spbleu else None


def select_bleu_tokenizer(references: Sequence[str]) -> str:
    """Select by the references' script, since a language may have any name and several scripts."""
    text = "".join(references)
    letter_count, han_count, unspaced_count = (
        len(pattern.findall(text)) for pattern in (_LETTER_PATTERN, _HAN_PATTERN, _UNSPACED_SCRIPT_PATTERN)
    )
    # Weighted by 4, since one such character corresponds to several letters of embedded Latin-script terms.
    if 4 * (han_count + unspaced_count) <= letter_count:
        return "13a"
    return "zh" if han_count > 10 * unspaced_count else "char"


class Scorer:
    """Caches the references' n-gram counts between calls."""

    def __init__(self, references: Sequence[str], splitter: SubwordSplitter | None = None) -> None:
        self._references, self._splitter = references, splitter
        self._chrf = CHRF(word_order=2, references=[references])

    @cached_property
    def _bleu(self) -> BLEU:
        return BLEU(
            references=[self._references], force=True, tokenize=select_bleu_tokenizer(self._references)
        )

    def compute_chrf(self, hypotheses: Sequence[str]) -> float:
        # sacreBLEU would silently truncate the longer list.
        if len(hypotheses) != len(self._references):
            raise ValueError(f"got {len(hypotheses)} hypotheses, expected {len(self._references)}")
        return float(self._chrf.corpus_score(hypotheses, None).score)

    def compute_scores(self, hypotheses: Sequence[str]) -> Scores:
        scores = Scores(
            chrf=self.compute_chrf(hypotheses),
            bleu=self._bleu.corpus_score(hypotheses, None).score,
            chrf_signature=str(self._chrf.get_signature()),
            bleu_signature=str(self._bleu.get_signature()),
            sentences=len(hypotheses),
        )
        if self._splitter:
            spbleu = BLEU(tokenize="none", force=True)
            spbleu.tokenizer, spbleu.tokenizer_signature = self._splitter, self._splitter.signature
            scores.spbleu = spbleu.corpus_score(hypotheses, [self._references]).score
            scores.spbleu_signature = str(spbleu.get_signature())
        return scores


def _download_spbleu_model(name: str, url: str) -> Path:
    try:
        return download_file(url, get_cache_directory("spbleu") / name)
    except OSError as error:
        raise FedmtError(
            f"spBLEU's model cannot be downloaded ({type(error).__name__}): download {url} on another "
            "machine, and set scoring.spbleu_model to the file's path"
        ) from None
