"""A comparison's table as text, CSV, JSON, Markdown and LaTeX."""

import csv
import io
import json
from collections.abc import Sequence

from tabulate import tabulate

from fedmt.comparison.significance import RESAMPLE_COUNT, SIGNIFICANCE_LEVEL
from fedmt.comparison.summary import GOAL_FRACTION, Comparison, ResultRow, ScoreSummary
from fedmt.core.escaping import escape_latex, escape_markdown
from fedmt.core.filesystem import write_atomically
from fedmt.core.migrations import FORMAT


def build_table(rows: Sequence[ResultRow]) -> list[dict[str, str]]:
    return [
        {key: text or "(not set)" for key, text in row.setting.items()}
        | {
            "strategy": row.strategy,
            "seeds": str(len(row.chrf.seeds)),
            "chrF++": _format_score(row.chrf),
            "BLEU": _format_score(row.bleu),
            "vs baseline": "" if row.difference is None else f"{row.difference:+.1f}",
            "p": "" if row.p is None else f"{row.p:.3f}",
            "verdict": row.verdict,
            "goal": f"{row.goal:.1f}",
            "batches": f"{row.cost.batches:,.0f}" if row.cost else "not reached",
            "seconds": f"{row.cost.seconds:,.0f}" if row.cost else "",
            "MB": f"{row.cost.bytes / 1e6:,.0f}" if row.cost else "",
        }
        for row in rows
    ]


def build_notes(comparison: Comparison) -> list[str]:
    if not comparison.groups:
        return []
    test_scores = comparison.groups[0].runs[0].result.test
    test_sets = {tuple(group.read_references()) for group in comparison.groups}
    return [
        f"Scores are on {test_scores.sentences} test sentences: the mean over the "
        "seeds, and their standard deviation.",
        f"p is the p-value of sacreBLEU's paired bootstrap on chrF++ ({RESAMPLE_COUNT:,} resamples of the "
        "sentences) against the baseline with the best validation score. A difference is not significant "
        f"if p is at least {SIGNIFICANCE_LEVEL}.",
        f"Batches, seconds and MB are the cost of reaching the goal, {GOAL_FRACTION:.0%} of "
        "that baseline's validation chrF++.",
        f"chrF++: {test_scores.chrf_signature}",
        f"BLEU: {test_scores.bleu_signature}",
        *["The swept values have different test sets, so their scores are not comparable."]
        * (len(test_sets) > 1),
    ]


def format_comparison(comparison: Comparison) -> str:
    return "\n".join([_format_table(build_table(comparison.rows), "simple"), "", *build_notes(comparison)])


def write_tables(comparison: Comparison) -> None:
    rows, notes = comparison.rows, build_notes(comparison)
    table = build_table(rows)
    markdown_table = [
        {escape_markdown(key): escape_markdown(text) for key, text in row.items()} for row in table
    ]
    document = {
        "format": FORMAT,
        "rows": [row.model_dump() for row in rows],
        "unfinished": comparison.unfinished,
        "notes": notes,
    }
    contents = {
        "json": json.dumps(document, indent=2, ensure_ascii=False),
        "csv": _format_csv(rows),
        "md": "\n\n".join([_format_table(markdown_table, "pipe"), *notes]),
        "tex": "\n% ".join([_format_latex(table), *notes]),
    }
    for suffix, text in contents.items():
        write_atomically(comparison.path / f"results.{suffix}", f"{text.rstrip()}\n")


def _format_table(rows: list[dict[str, str]], table_format: str) -> str:
    return tabulate(rows, "keys", table_format, disable_numparse=True)


def _format_score(summary: ScoreSummary) -> str:
    return f"{summary.mean:.1f}" + ("" if summary.sd is None else f" ± {summary.sd:.1f}")


def _format_latex(rows: list[dict[str, str]]) -> str:
    header, *body = (
        " & ".join(map(escape_latex, cells)) + r" \\"
        for cells in (rows[0] if rows else (), *map(dict.values, rows))
    )
    column_spec = "l" * len(rows[0]) if rows else "l"
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{column_spec}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )


def _format_csv(rows: Sequence[ResultRow]) -> str:
    def escape_formula(value: object) -> object:
        # A spreadsheet would evaluate text that starts like a formula.
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    records = [
        row.setting
        | {"strategy": row.strategy, "seeds": len(row.chrf.seeds)}
        | {
            f"{name}{suffix}": getattr(getattr(row, name), key)
            for name in ("chrf", "bleu", "valid_chrf")
            for suffix, key in (("", "mean"), ("_sd", "sd"))
        }
        | row.model_dump(include={"against", "difference", "p", "verdict", "goal"})
        | {f"{key}_to_goal": row.cost and getattr(row.cost, key) for key in ("batches", "seconds", "bytes")}
        for row in rows
    ]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [map(escape_formula, line) for line in (*records[:1], *(record.values() for record in records))]
    )
    return buffer.getvalue()
