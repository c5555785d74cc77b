"""Where the server listens, and whom it answers."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

from miner.common.setting import check_settings, setting
from miner.errors import BadSetting
from miner.query import Budget

BUDGET = Budget(max_seconds=10.0, max_patterns=100_000)


@dataclass(frozen=True, kw_only=True, repr=False)  # a repr would show the token
class Serving:
    """The settings of the HTTP server."""

    host: str = setting("127.0.0.1", "Address to listen on. Any but loopback needs --token.", metavar="HOST")
    port: int = setting(8080, "Port to listen on. 0 takes any free port.", metavar="PORT", min=0, max=65535)
    token: str | None = setting(None, "What callers must send as `Authorization: Bearer`.", metavar="TOKEN")
    no_auth: bool = setting(False, "Answer anyone who can reach the address, without a token.")
    allow_host: tuple[str, ...] = setting(
        (), "A host name under which the server is reached, as through a proxy. Repeatable.", metavar="NAME"
    )
    allow_origin: tuple[str, ...] = setting(
        (), "A site whose scripts may call the API, such as https://shop.example. Repeatable.", metavar="URL"
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if self.token is not None and not re.fullmatch(r"[!-~]{1,1024}", self.token):
            raise BadSetting("token", "must be 1 to 1,024 ASCII characters, with no space or line break")
        if self.token and self.no_auth:
            raise BadSetting("token", "and {} contradict each other; give one of them", "no_auth")
        if not (self.is_local or self.token or self.no_auth):
            raise BadSetting(
                "host", "lets other machines read your sales; add {}, or {} to allow that", "token", "no_auth"
            )
        for name in self.allow_host:
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise BadSetting("allow_host", f"is {name!r}; give a name with no scheme or port")
        for origin in self.allow_origin:
            if not re.fullmatch(r"\*|https?://[a-z0-9._:\[\]-]+", origin):
                raise BadSetting(
                    "allow_origin", f"is {origin!r}; give one such as https://shop.example, with no path"
                )

    @property
    def is_local(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"
