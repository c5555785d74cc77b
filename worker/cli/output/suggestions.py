"""Writes the suggestions for a cart."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace

from miner.common.text import some
from miner.query import Unmatched
from miner.result import Table, read_table, window_ends
from miner.suggestions.suggestions import Cart, Suggestion
from worker.cli.output.layout import Line, figures, grid, plain, ranks, write_lines
from worker.cli.output.table import ends
from worker.cli.terminal import INCOMPLETE, say
from worker.protocol.encoding import dumps
from worker.protocol.reading import Message, to_span
from worker.text import counted, display_names

_SHOWN = "score", "support", "confidence"


def write_suggestions(answer: Message, cart: Cart, form: str, labels: Mapping[str, str]) -> None:
    """`answer` is as the worker sends it. `labels` win over its own."""
    labels = {**answer["labels"], **labels}
    rows = [row | {"label": labels.get(row["item"], row["label"])} for row in answer["recommendations"]]
    table, file = replace(read_table(Suggestion._fields, rows), shown=_SHOWN), sys.stdout.buffer
    if answer["unknown"]:
        say(f"warning: no counted order holds {some(answer['unknown'])}")
    for one in answer.get("unmatched", ()):
        say(f"warning: {Unmatched(**one)}")
    for sentence in _caveats(answer) if form != "table" else ():
        say(sentence)
    if form == "table":
        write_lines(file, _lines(answer, table, cart, labels))
    elif form == "json":
        known = {item: labels[item] for item in answer["labels"]}
        file.write(dumps(answer | {"recommendations": rows, "labels": known}) + b"\n")
    else:
        from miner.writers.lines import header_line, lines

        table = table.between({}, window_ends(to_span(answer["window"])))
        file.write(header_line(table.names) if form == "csv" else b"")
        file.writelines(lines(table, "csv" if form == "csv" else "jsonl"))
    if "missing" in answer:
        raise SystemExit(INCOMPLETE)


def _caveats(answer: Message) -> Iterator[str]:
    if waiting := answer.get("waiting"):  # a worker of an earlier version does not say
        yield f"Not counted yet: {counted(waiting, 'order')} waiting."
    if answer.get("from_total"):
        yield "This stream has too few orders of the cart's items, so these come from all streams together."
    if missing := answer.get("missing"):
        yield f"Not complete: {missing}."


def _lines(answer: Message, table: Table, cart: Cart, labels: Mapping[str, str]) -> Iterator[Line]:
    known, rows = [item for item in cart.cart if item not in answer["unknown"]], list(table)
    codes = {label: item for item, label in answer["labels"].items()}  # for a cart that was given by label
    known = [name if name in labels else codes.get(name, name) for name in known]
    names = display_names([known, *([row.item, *row.because] for row in rows)], labels)
    heading = f"With {' + '.join(map(names.__getitem__, known))}" if known else "Best sellers"
    yield Line([plain(f"{heading}, by {cart.by}" if rows else "Nothing to suggest", "bold")])
    yield from (Line([(text, "dim")]) for text in ends(to_span(answer["window"])))
    yield from (Line([plain(sentence, "yellow")]) for sentence in _caveats(answer))
    if not rows:
        return
    causes = (" + ".join(names[item] for item in row.because) for row in rows)
    texts = [
        [plain(names[row.item], ""), plain(f" (with {cause})" if cause else " (a best seller)", "dim")]
        for row, cause in zip(rows, causes, strict=True)
    ]
    yield Line([])
    yield from grid(ranks(len(rows)) | figures(table, len(rows)), "Item", texts)
