import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from miner import read
from miner.formats import limits
from miner.writers.messages import encode
from tests.formats.decoding import decode
from tests.formats.test_messages import BAD_TRANSACTIONS

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(files("worker").joinpath("schemas/input.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)
MANUAL = (ROOT / "docs/messages.md").read_text()


def test_real_messages_fit_the_schema_and_count():
    Draft202012Validator.check_schema(SCHEMA)
    documented = "".join(re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)).splitlines()
    sample = (ROOT / "examples/orders.jsonl").read_text().splitlines()[:20]
    produced = list(encode(read(ROOT / "examples/baskets.txt"))) + list(encode(decode(*documented).batch))
    assert min(len(documented), len(sample), len(produced)) >= 4
    for message in documented + sample + produced:
        VALIDATOR.validate(json.loads(message))
    assert not decode(*documented, *sample, *produced).rejects


@pytest.mark.parametrize(("bad", "reason", "words"), BAD_TRANSACTIONS)
def test_what_the_decoder_rejects_does_not_fit(bad, reason, words):
    needs_settings = reason == "over_max_amount" or "too large" in words or "--profits" in words
    assert VALIDATOR.is_valid(bad) == VALIDATOR.is_valid({"transactions": [bad]}) == needs_settings


def test_the_schema_and_the_manual_state_the_limits():
    stated = {int(number) for number in re.findall(r'"max[A-Z]\w+": (\d+)', json.dumps(SCHEMA))}
    assert stated == {limits.MAX_TRANSACTIONS, limits.MAX_ITEMS, limits.MAX_NAME_LENGTH}
    for limit in (*stated, limits.MAX_DEPTH, limits.MAX_STREAMS, limits.MAX_MESSAGE_BYTES // 2**20):
        assert f"| {limit:,} " in MANUAL
