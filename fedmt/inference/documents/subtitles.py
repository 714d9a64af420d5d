"""SRT and WebVTT. Only the cues' text is replaced, since subtitle libraries drop what they do not model."""

import html
import re
from functools import partial
from itertools import chain, zip_longest

import pysubs2

from fedmt.errors import FedmtError
from fedmt.inference.documents.base import Document, DocumentSource, Segment

_TIMING = r"[ \t]*\d[\d:.,]*[ \t]*-+>.*"
_CUE_PATTERNS = {
    # SRT's text may contain blank lines, so it ends at the next cue.
    ".srt": re.compile(rf"^{_TIMING}((?:\n(?!(?:[ \t]*\d+[ \t]*\n)?{_TIMING}).*)*)", re.MULTILINE),
    ".vtt": re.compile(rf"^{_TIMING}((?:\n(?!{_TIMING}).*\S.*)*)", re.MULTILINE),
}
# A line continues the previous one, unless a dash marks another speaker.
_UTTERANCE_PATTERN = re.compile(r"\S.*(?:\n(?![ \t]*(?:<[^<>\n]*>)*[-–—]|[ \t]*<v[ .]).*\S.*)*")
_SEPARATOR_PATTERN = re.compile(r"(<[/\w][^<>\n]*>|\{\\[^{}\n]*\}|\n)")


def parse_subtitles(source: DocumentSource) -> Document:
    editable, is_webvtt = source.decode_content(), source.suffix == ".vtt"
    cues = list(_CUE_PATTERNS[source.suffix].finditer(editable.text))
    try:
        is_valid = bool(
            cues and pysubs2.SSAFile.from_string(cues[0][0].partition("\n")[0] + "\ntext", source.suffix[1:])
        )
    except pysubs2.Pysubs2Error, ValueError:
        is_valid = False
    if not is_valid:
        raise FedmtError(f"{source.name} has no cues in the format {source.suffix}")

    def write_utterance(match: re.Match[str], separators: list[str], runs: list[str]) -> None:
        escaped_runs = [html.escape(run, quote=False) if is_webvtt else run for run in runs]
        text = "".join(chain.from_iterable(zip_longest(escaped_runs, separators, fillvalue="")))
        # A blank line would end the cue.
        editable.replace_span(
            *match.span(), editable.newline.join(filter(None, map(str.strip, text.split("\n"))))
        )

    segments = []
    for number, cue in enumerate(cues, 1):
        for match in _UTTERANCE_PATTERN.finditer(editable.text, *cue.span(1)):
            parts = _SEPARATOR_PATTERN.split(match[0])
            runs = [
                (html.unescape(run) if is_webvtt else run) + " " * (separator == "\n")
                for run, separator in zip_longest(parts[::2], parts[1::2])
            ]
            segments.append(Segment(number, runs, partial(write_utterance, match, parts[1::2])))
    return Document("cue", segments, editable.serialize)
