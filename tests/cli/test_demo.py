import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

from tests.processes import IIHUM, ROOT
from worker.cli.jobs import shop

ORDERS = "examples/orders.csv"


def last_page(output):
    """The final tables, as `mine` would write them."""
    page = output.rpartition("== ")[2].partition("\n")[2]
    return re.sub(r"(, |^)version \d+(: )?", lambda match: match[1] and ": ", page).strip()


def test_a_file_ends_with_the_tables_that_mine_gives(iihum):
    options = [
        ORDERS,
        "--stream-column",
        "store",
        "--window",
        "14d",
        "--labels",
        "examples/labels.csv",
        "--rows",
        5,
    ]
    assert last_page(iihum("demo", *options, "--rate", 200).output) == iihum("mine", *options).output.strip()


def test_it_ends_though_the_last_messages_change_nothing(iihum, jsonl):
    order = {"id": "a", "items": {"tea": 1}}
    ran = iihum("demo", jsonl(order, order, order | {"items": {"tea": 2}}), "--rate", 4, "--top-k", 1)
    assert last_page(ran.output).startswith("1 pattern in 1 transaction worth 1\n")
    assert "rejected 1" in ran.log


def test_on_a_terminal_the_promotion_climbs_and_ctrl_c_ends_it():
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "100", "LINES": "24"}
    command, seen = [*IIHUM, "demo", "--rate", "4000"], b""
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=theirs, stderr=subprocess.PIPE) as demo:
        os.close(theirs)
        try:
            while not re.search(r"\n 1 +(new|↑\d+) .*charcoal", text := plain(seen)):
                seen += os.read(ours, 2**16)
        finally:
            demo.send_signal(signal.SIGINT)
            with suppress(OSError):
                while chunk := os.read(ours, 2**16):
                    seen += chunk
            os.close(ours)
        assert (demo.wait(), b"Traceback" in demo.stderr.read()) == (0, False)
    assert 0 <= text.find("No promotion yet") < text.find(shop.promotion_at(shop.QUIET_ORDERS))
    assert b"\x1b[?25h" in seen[-50:], "the cursor stays hidden"


def plain(seen):
    return re.sub(r"\x1b\[[\d;?]*\w", "", seen.decode(errors="ignore"))
