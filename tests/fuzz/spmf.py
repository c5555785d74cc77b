"""A damaged SPMF file must be read or refused, and a bad line must not spoil the next."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from miner import BadInput, read
from miner.common.text import clean_name
from tests.formats.decoding import baskets
from tests.fuzz.mutation import mutated
from tests.fuzz.rows import check_rows

ITEMS = ["1", "2", "30", "007", "12345678", "123456789012345678901", "tea", "café"]
AMOUNTS = ["1", "0", "-4", "2.5", "0.0000005", "1e3", "1.5E-3", "999999999", ".5", "+7"]
WORDS = [
    word.encode() for word in [*ITEMS, *AMOUNTS, *" \t\r\n:#%@=-.e\0\x1f\xa0\ufeff\u2003", "\r\n", "@ITEM="]
]
WORDS += [b"NaN", b"1e999999", b"1e-999999999999999999999", b"9" * 30, b"\xff", b"\xc3", b"x" * 1001]
LAST = b"\nlast:1:1\n"


def some_line(rng):
    size = rng.choice([1, 2, 5, 5, 40])
    fields = [" ".join(rng.choices(ITEMS, k=size)), "0", " ".join(rng.choices(AMOUNTS, k=size))]
    line = ":".join(fields + ["1798882200"] * (rng.random() < 0.2))
    return rng.choice([line] * 8 + ["", "# note", "@ITEM=1=tea"]) + rng.choice(["\n", "\n", " \r\n"])


def outcome(path, **settings):
    try:
        batch = read(path, input_format="spmf", **settings)
    except BadInput as error:
        message = str(error)
    else:
        check_rows(batch.rows, batch.names)
        used = [batch.names[code] for code in set(batch.rows.item.tolist())]
        assert all(name and name == clean_name(name) for name in used)
        return baskets(batch)
    assert message.isprintable()
    return None


def run(rng):
    text = "".join(some_line(rng) for _ in range(rng.choice([1, 3, 20]))).encode()
    damaged = mutated(rng, text, WORDS)
    data = damaged + rng.choice([b"", LAST])
    settings = {"decimals": rng.choice([0, 6, 9]), "encoding": rng.choice([None, "utf-8"])}
    with TemporaryDirectory() as folder:
        path = Path(folder, "baskets.txt")
        path.write_bytes(data)
        strict, lenient = outcome(path, **settings), outcome(path, skip_bad_rows=True, **settings)
    assert strict is None or strict == lenient, data
    if lenient and data != damaged and settings["encoding"]:
        assert lenient[-1] == {"last": "1"}, data
    return Counter(inputs=1, counted=strict is not None, refused=strict is None)
