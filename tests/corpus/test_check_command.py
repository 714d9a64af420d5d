import argparse

import pytest
from corpus_samples import HEADER, PAIRS, SWAPPED_PAIRS, format_tsv, generate_pairs

from fedmt.cli import check as check_command
from fedmt.errors import FedmtError

LANGUAGE_OPTIONS = ["--from", "run", "--into", "eng"]


def run_command(*arguments):
    parser = argparse.ArgumentParser()
    check_command.add_arguments(parser)
    check_command.run_check(parser.parse_args(arguments))


def test_print_option_writes_only_the_cleaned_pairs(write_file, capsysbinary):
    rows = [("A", "B", "Kind"), *((*pair, "plain") for pair in SWAPPED_PAIRS * 2), ("Ha", "Haha", "joke")]
    options = ["--columns", "B", "1", "--exclude", "Kind", "joke", "--print"]
    run_command(write_file("a.tsv", format_tsv(rows)), "filters.min_words=2", *LANGUAGE_OPTIONS, *options)
    assert capsysbinary.readouterr() == (format_tsv(PAIRS[:-1]).encode(), b"")


def test_unreadable_corpus_is_reported_after_the_readable_ones(write_file, capsys):
    write_file("a.tsv", format_tsv([HEADER, *generate_pairs(100)]))
    config = write_file("c.yaml", "target: run\ninto: eng\nclients: {kin: elsewhere.tsv, run: a.tsv}\n")
    with pytest.raises(FedmtError, match=r"kin: .*elsewhere\.tsv does not exist"):
        run_command(config, "split.test_pairs=5")
    assert "run (run with eng): 80 pairs kept" in capsys.readouterr().out


def test_corpus_text_is_printed_without_markup_or_control_characters(write_file, capsys):
    run_command(
        write_file("a.tsv", format_tsv([HEADER, ("[red]Ego[/x] \x1b]0;title\x07", "Yes")])), *LANGUAGE_OPTIONS
    )
    assert "run: [red]Ego[/x] ]0;title\n" in capsys.readouterr().out


@pytest.mark.parametrize("options", [[], ["--from", "run"], ["--print"]])
def test_corpus_files_require_both_language_options(write_file, options):
    with pytest.raises(FedmtError, match="--from run --into eng"):
        run_command(write_file("a.tsv", format_tsv(PAIRS)), *options)
