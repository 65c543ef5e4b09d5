"""Run by data_analysis.py in its sandbox: reads data.csv, prints a table and writes plot.svg."""

import csv
import html
import io
import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
TOTALS = {"total", "totals", "subtotal", "grand total", "sum"}
MOST_BARS, LONGEST_LABEL = 20, 22


def tidy(cell: str) -> str:
    return re.sub(r"[\s\0-\x1f\x7f-\x9f]+", " ", unicodedata.normalize("NFKC", cell)).strip()


def read_rows(text: str, *columns: str) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and those columns' cells. The header is the first row that names them all."""
    wanted = [tidy(column).casefold() for column in columns]
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        header: list[str] = []
        for row in ([tidy(cell) for cell in cells] for cells in reader):
            names = [cell.casefold() for cell in row]
            if set(wanted) <= set(names):
                header = names
            elif header and any(row[len(header) :]):
                sys.exit(f"line {reader.line_num} has more cells than the header")
            elif header and next(filter(None, names), "").rstrip(":") in TOTALS:
                print(f"left out line {reader.line_num}, which is a total", file=sys.stderr)
            elif header and any(row):
                row.extend([""] * len(header))
                yield reader.line_num, [row[header.index(name)] for name in wanted]
        if header:
            return
    sys.exit(f"no row names the columns {' and '.join(columns)}: give yours with --by and --sum")


def read_number(cell: str, decimal: str | None) -> Decimal:
    text = re.sub("[ '\u2019$€£¥]", "", cell).replace("\u2212", "-")
    text = re.sub(r"^\((.*)\)$", r"-\1", text)  # as accountants write a loss
    readings = set()
    for point in decimal or ".,":
        comma = ",."[point == ","]
        plain = rf"(\d+[{point}]?\d*|[{point}]\d+)([eE][-+]?\d\d?)?"
        grouped = rf"[1-9]\d?\d?([{comma}]\d\d\d)+([{point}]\d*)?"
        if re.fullmatch(f"[-+]?({plain}|{grouped})", text):
            readings.add(Decimal(text.replace(comma, "").replace(point, ".")))
    if len(readings) != 1:
        raise ValueError("can be read two ways: give --decimal" if readings else "is not a number")
    return readings.pop()


def add_up(rows: Iterator[tuple[int, list[str]]], decimal: str | None) -> dict[str, Decimal]:
    """Largest first. Names that differ only in case are one group, as in a pivot table."""
    totals: dict[str, Decimal] = {}
    spellings: dict[str, str] = {}
    for line, (name, cell) in rows:
        if cell.casefold() in BLANKS:
            print(f"left out line {line}, which has no number", file=sys.stderr)
            continue
        group = spellings.setdefault(name.casefold().rstrip("."), name or "(blank)")
        try:
            totals[group] = totals.get(group, 0) + read_number(cell, decimal)
        except ValueError as error:
            sys.exit(f"line {line}: {cell!r} {error}")
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def draw(title: str, totals: dict[str, Decimal]) -> str:
    bars = list(totals.items())[:MOST_BARS]
    if len(bars) < len(totals):
        title += f": the largest {len(bars)} of {len(totals)}"
    low, high = min(0, *(float(v) for _, v in bars)), max(0, *(float(v) for _, v in bars))
    scale = 380 / (high - low or 1)
    zero, height = 220 - low * scale, 70 + 30 * len(bars)
    parts = [f'<text x="20" y="32" font-size="18" font-weight="bold">{html.escape(title)}</text>']
    for index, (name, total) in enumerate(bars):
        y, length = 52 + 30 * index, float(total) * scale
        label = name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…"
        left, right = sorted([zero, zero + length])
        parts += [
            f'<text x="210" y="{y + 16}" text-anchor="end">{html.escape(label)}</text>',
            f'<rect x="{left:.1f}" y="{y}" width="{abs(length):.1f}" height="22" fill="#3b6fb6"/>',
            f'<text x="{right + 8:.1f}" y="{y + 16}">{total:,.2f}</text>',
        ]
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{height}"
     font-family="sans-serif" font-size="14" style="background: white">
<path d="M{zero:.1f} 48 V{height - 22}" stroke="gray"/>
{"".join(parts)}
</svg>
"""


def main() -> None:
    question = json.load(sys.stdin)
    try:
        text = Path("data.csv").read_text(question["encoding"])
    except (UnicodeError, LookupError) as error:
        sys.exit(f"{error}: give the file's --encoding, such as cp1252 or utf-16")
    csv.field_size_limit(len(text))
    totals = add_up(read_rows(text, question["by"], question["sum"]), question["decimal"])
    if not totals:
        sys.exit("there are no numbers below the header")
    for name, total in totals.items():
        print(f"{name:<{LONGEST_LABEL}} {total:>14,.2f}")
    Path("plot.svg").write_text(draw(f"{question['sum']} by {question['by']}", totals), "utf-8")


if __name__ == "__main__":
    main()
