"""Sample pairs, and helpers that serialize and read them."""

import csv
import io
import zipfile
from random import Random

import openpyxl
import pytest

from fedmt.config.corpus import Corpus, Filters, Split
from fedmt.corpus.held_out import build_held_out_sets, read_evaluation_set
from fedmt.corpus.training import open_training_corpus
from fedmt.errors import FedmtError

PAIRS = [
    ("Umwana arasinziriye mu nzu.", "The child is asleep in the house."),
    ("Ndashaka amazi y'ukunywa, ndakwinginze.", "I want some drinking water, please."),
    ('Yavuze ati "ego" aragenda.', 'He said "yes" and went away.'),
    ("Inká zirarisha ku musozi.", "The cows are grazing behind the café."),
    ("Dufise ibitabu 12; ni bishasha.", "We have 12 books; they are new."),
    ("NA", "None"),
]
HEADER = ("Kirundi", "English")
SWAPPED_PAIRS = [pair[::-1] for pair in PAIRS]


def read_pairs(corpus, language="run", shared_language="eng"):
    return read_evaluation_set(Corpus.model_validate(corpus), language, shared_language)


def get_read_error(corpus, language="run", shared_language="eng"):
    with pytest.raises(FedmtError) as error_info:
        read_pairs(corpus, language, shared_language)
    return str(error_info.value)


def open_corpus(corpus, held_out_hashes=b"", **filters):
    return open_training_corpus(corpus, "run", "eng", Filters(**filters), held_out_hashes)


def build_sets(target, valid=None, test=None, **split):
    return build_held_out_sets(
        [target] if target else [], valid, test, "run", "eng", Filters(), Split(**split)
    )


def format_tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def build_workbook(**sheets):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(content)
    return content.getvalue()


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def generate_pairs(pair_count, seed=0):
    """Distinct pairs whose sides have equal word counts."""
    random = Random(seed)
    source_words = ["umwana", "inka", "amazi", "ibitabu", "inzu", "umusozi"]
    english_words = ["the", "child", "cows", "water", "books", "house"]
    pairs = []
    for index, length in enumerate(random.choices(range(2, 14), k=pair_count)):
        source, english = (
            " ".join(random.choices(words, k=length)) for words in (source_words, english_words)
        )
        pairs.append((f"{source} {seed}x{index}a", f"{english} {seed}x{index}b"))
    return pairs


def format_tmx(units):
    """Each unit maps language tags to segment markup."""
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        + "</tu>\n"
        for unit in units
    )
    return f'<?xml version="1.0"?>\n<tmx version="1.4"><header/><body>\n{body}</body></tmx>\n'


# Ways in which editors save the same text.
RESAVES = {
    "utf-8": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "padded": lambda text: ("\n" + text.replace("\n", " \n") + "\n\n").encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
}
