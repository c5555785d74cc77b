"""Drives Debian's Firefox, which Playwright cannot, by its own protocol: a length, a colon and JSON."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.deploy.tools import find
from tests.processes import PATIENCE, wait_for

ENTER = "\ue007"


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # its greeting
        self.send("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _exchange(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        return error, result

    def send(self, command, **parameters):
        error, result = self._exchange(command, **parameters)
        assert error is None, error
        return result

    def run(self, script, *arguments):
        return self.send("ExecuteScript", script=script, args=arguments)["value"]

    def find(self, selector, text=""):
        """Waits for a visible element that holds the text."""
        script = """return [...document.querySelectorAll(arguments[0])].find(
            (one) => one.checkVisibility() && one.textContent.includes(arguments[1]))"""
        (reference,) = wait_for(
            lambda: self.run(script, selector, text), f"{selector} with {text!r}"
        ).values()
        return reference

    def click(self, selector, text=""):
        def has_clicked():
            """An answer that arrives meanwhile may replace the element that was found."""
            error, _ = self._exchange("ElementClick", id=self.find(selector, text))
            assert error is None or error["error"] == "stale element reference", error
            return error is None

        wait_for(has_clicked, f"a click on {selector}")

    def type(self, selector, keys):
        self.click(selector)
        self.send("ElementSendKeys", id=self.find(selector), text=keys)


@contextmanager
def firefox(folder):
    """It saves downloads in the folder, and looks up no host."""
    preferences = {
        "marionette.port": 0,
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "network.connectivity-service.enabled": False,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
    }
    (profile := folder / "profile").mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    command = [find("firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            announced = profile / "MarionetteActivePort"
            port = wait_for(lambda: announced.exists() and announced.read_text(), "Firefox to listen")
            with socket.create_connection(("127.0.0.1", int(port)), PATIENCE) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()
