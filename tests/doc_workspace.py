"""Generated stand-ins for the corpora and presets that the user docs name."""

import csv
from pathlib import Path

import openpyxl
import yaml
from support import TINY

from fedmt.config.loader import list_presets
from fedmt.corpus.demo import generate_demo_pairs

TINY_SETTINGS = {key: value for key, value in TINY.items() if key not in ("target", "into", "clients")} | {
    "split": {"valid_pairs": 4, "test_pairs": 4},
    "budget": {"batches": 24},
    "validation": {"times": 1},
    "decoding": {"beam": 1},
}
PAIRS_PER_FILE = 100


def shrink_config(settings):
    """`settings` with a tiny model and budget, unless it sets them itself."""
    return TINY_SETTINGS | settings


def write_yaml(file, settings):
    Path(file).write_text(yaml.safe_dump(settings, sort_keys=False), "utf-8")


def build_preset_stand_in(name):
    """The preset's languages and client names, with generated corpora."""
    preset = yaml.safe_load(list_presets()[name].read_text("utf-8"))
    clients = {}
    for client_name, corpus in preset["clients"].items():
        language = corpus.get("language", client_name) if isinstance(corpus, dict) else client_name
        files = "demo:target" if language == preset["target"] else "demo:sibling"
        clients[client_name] = {"language": language, "files": files, "max_pairs": 100}
    return shrink_config({"target": preset["target"], "into": preset["into"], "clients": clients})


def write_table(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        workbook.active.title = "Final"
        for row in rows:
            workbook.active.append(row)
        workbook.save(file)
        return
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter="\t" if file.suffix == ".tsv" else ",").writerows(rows)


def write_workspace(directory):
    """Write every file that an example reads."""
    # A file in the working directory takes precedence over the preset of that name.
    for name in ("demo", "kirundi"):
        write_yaml(directory / name, build_preset_stand_in(name))
    write_yaml(directory / "mine.yaml", build_preset_stand_in("kirundi"))

    unused_pairs = list(dict.fromkeys(generate_demo_pairs("sibling")))

    def take_pairs():
        return [unused_pairs.pop() for _ in range(PAIRS_PER_FILE)]

    for name, header in {
        "kirundi.csv": ("Kirundi", "English"),
        "part1.tsv": ("Kinyarwanda", "English"),
        "part2.tsv": ("Kinyarwanda", "English"),
        "part2.xlsx": ("Kinyarwanda", "English"),
        "list.xlsx": ("Ikirundi", "Icongereza"),
        "pairs.xlsx": ("Ikirundi", "Icongereza"),
        "team/pairs/en-sw.csv": ("source", "target"),
    }.items():
        write_table(directory / name, [header, *take_pairs()])
    (directory / "team/pairs/README.md").write_text(
        "---\nconfigs:\n- config_name: en-sw\n  data_files: en-sw.csv\n---\n"
    )
    web_rows = [(*pair, "news" if index % 10 else "jokes") for index, pair in enumerate(take_pairs())]
    write_table(directory / "web.csv", [("Kirundi", "English", "Domain"), *web_rows])
    for names in (("train.lug", "train.eng"), ("a.txt", "b.txt")):
        for name, sentences in zip(names, zip(*take_pairs(), strict=True), strict=True):
            (directory / name).write_text("\n".join(sentences) + "\n", "utf-8")
    units = "".join(
        f'<tu><tuv xml:lang="rn"><seg>{source}</seg></tuv><tuv xml:lang="en"><seg>{english}</seg></tuv></tu>'
        for source, english in take_pairs()
    )
    (directory / "letters.tmx").write_text(f'<tmx version="1.4"><body>{units}</body></tmx>', "utf-8")
