"""Runs the demo in a terminal and saves one of its frames as docs/demo.svg: `make picture`."""

import io
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

_WIDTH = 108
_NEXT_FRAME = re.compile(r"\r\x1b\[2K(?:\x1b\[1A\x1b\[2K)*")  # a live table erases its lines, bottom up


def frames() -> list[str]:
    ours, theirs = pty.openpty()
    terminal = {"TERM": "xterm-256color", "COLUMNS": str(_WIDTH), "LINES": "40"}
    command = [sys.executable, "-m", "worker", "demo", "--seconds", "7.5", "--rows", "12"]
    seen = b""
    with subprocess.Popen(command, stdout=theirs, env=os.environ | terminal) as demo:
        os.close(theirs)
        with suppress(OSError):  # how Linux reports the end of a terminal
            while chunk := os.read(ours, 2**16):
                seen += chunk
    if demo.returncode:
        sys.exit(demo.returncode)
    return _NEXT_FRAME.split(seen.decode().replace("\r\n", "\n"))


if __name__ == "__main__":
    frame = next(frame for frame in reversed(frames()) if "Ctrl-C" in frame)
    console = Console(record=True, width=_WIDTH, file=io.StringIO())
    console.print(Text.from_ansi(frame))
    picture = console.export_svg(title="make demo", unique_id="demo")
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.S)  # it would be fetched from the web
    Path(__file__).with_name("demo.svg").write_text(picture, encoding="utf-8")
