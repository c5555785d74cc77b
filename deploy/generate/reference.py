"""The reference page for metrics, from the worker's catalogue."""

import re

from worker.http.metrics import ServeMetrics
from worker.observe.metrics import ROLES, STAGES, Catalogue, Metrics
from worker.settings import MAX_TOP_PATTERNS

_PAGE = """\
<!-- `make docs` writes this page from the metrics' declarations and deploy/generate/reference.py. -->
# Metrics

`iihum run` serves Prometheus metrics at `/metrics` on `--metrics-host` and `--metrics-port`. The
[dashboard and alerts](deploy.md#monitoring) are built on them. A gauge of input or results covers only the
shards that the worker leads, so a standby's says nothing. The standard `process_*` metrics are there too.

| Metric | Type | Labels | Meaning |
|---|---|---|---|
{rows}

[`iihum serve`](serve.md) has these at `/metrics` on its own port.

| Metric | Type | Labels | Meaning |
|---|---|---|---|
{serve_rows}

## Labels

- `stage`: {stages}.
- `role`: {roles}.
- `reason`: the codes in [Rejections](rejections.md).

No label grows with the data. Item and stream names are business data, and appear only with
`--metrics-top-patterns N`, which adds at most {most} series at a time. Prometheus stores a new series for
each pattern that enters them. The port has no password, so whoever reaches it can read those names.
"""


def _codes(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _rows(metrics: Catalogue) -> str:
    return "\n".join(
        f"| `{name}` | {kind} | {_codes(labels)} | {re.sub(r'(?<= )--[a-z-]+', _as_code, meaning)} |"
        for name, kind, labels, meaning in metrics.catalogue
    )


def render() -> str:
    return _PAGE.format(
        rows=_rows(Metrics()),
        serve_rows=_rows(ServeMetrics()),
        stages=_codes(STAGES),
        roles=_codes(ROLES),
        most=MAX_TOP_PATTERNS,
    )


def _as_code(option: re.Match[str]) -> str:
    return f"`{option[0]}`"
