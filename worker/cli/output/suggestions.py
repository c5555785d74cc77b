"""Writes the suggestions for a cart."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from miner.suggestions.suggestions import Cart
from worker.cli.output import wording
from worker.cli.output.layout import Line, grid, plain, write_lines
from worker.cli.terminal import INCOMPLETE, say
from worker.protocol.encoding import dumps
from worker.protocol.reading import Message, to_span
from worker.text import counted, display_names, some

_CSV_COLUMNS = "item", "label", "score", "because", "support", "confidence"


def write_suggestions(answer: Message, cart: Cart, form: str, labels: Mapping[str, str]) -> None:
    """`answer` is as the worker sends it. `labels` win over its own."""
    labels = {**answer["labels"], **labels}
    rows = [row | {"label": labels.get(row["item"], row["label"])} for row in answer["recommendations"]]
    window = answer["window"] or {}
    ends = {f"window_{end}": window[end] for end in ("after", "through") if window}
    if answer["unknown"]:
        say(f"warning: no counted order holds {some(answer['unknown'])}")
    if form != "table":
        for sentence in _uncounted(answer):
            say(sentence)
    if form == "table":
        write_lines(sys.stdout.buffer, _table(answer, rows, cart, labels))
    elif form == "csv":
        sys.stdout.buffer.writelines(_csv([row | ends for row in rows], [*_CSV_COLUMNS, *ends]))
    else:
        whole = answer | {
            "recommendations": rows,
            "labels": {item: labels[item] for item in answer["labels"]},
        }
        objects = [whole] if form == "json" else [row | ends for row in rows]
        sys.stdout.buffer.writelines(dumps(content) + b"\n" for content in objects)
    if "missing" in answer:
        raise SystemExit(INCOMPLETE)


def _uncounted(answer: Message) -> Iterator[str]:
    if waiting := answer.get("waiting"):  # a worker of an earlier version does not say
        yield f"Not counted yet: {counted(waiting, 'order')} waiting."
    if missing := answer.get("missing"):
        yield f"Not complete: {missing}."


def _csv(rows: list[dict[str, Any]], header: list[str]) -> Iterator[bytes]:
    from miner.writers.patterns import readable

    def cell(value: Any) -> bytes:
        text = " + ".join(value) if isinstance(value, list | tuple) else value
        return (
            b'"%s"' % readable([text])[0] if isinstance(text, str) else b"" if text is None else dumps(text)
        )

    yield ",".join(header).encode() + b"\n"
    yield from (b",".join(cell(row[name]) for name in header) + b"\n" for row in rows)


def _table(
    answer: Message, rows: list[dict[str, Any]], cart: Cart, labels: Mapping[str, str]
) -> Iterator[Line]:
    known = [item for item in cart.cart if item not in answer["unknown"]]
    names = display_names([known, [row["item"] for row in rows]], labels)
    heading = f"With {' + '.join(map(names.__getitem__, known))}" if known else "Best sellers"
    yield Line([plain(f"{heading}, by {cart.by}" if rows else "Nothing to suggest", "bold")])
    yield from (Line([(text, "dim")]) for text in wording.ends(to_span(answer["window"])))
    yield from (Line([plain(sentence, "yellow")]) for sentence in _uncounted(answer))
    if not rows:
        return
    columns = {
        "#": [(str(rank), "") for rank in range(1, len(rows) + 1)],
        "Score": [(f"{row['score']:,.3f}", "bold") for row in rows],
        "Support": [(f"{row['support']:,}", "") for row in rows],
        "Confidence": [(f"{row['confidence']:.1%}", "") for row in rows],
    }
    causes = (" + ".join(names[item] for item in row["because"]) for row in rows)
    texts = [
        [plain(names[row["item"]], ""), plain(f" (with {cause})" if cause else " (a best seller)", "dim")]
        for row, cause in zip(rows, causes, strict=True)
    ]
    yield Line([])
    yield from grid(columns, "Item", texts)
