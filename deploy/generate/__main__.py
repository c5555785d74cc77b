"""Writes every generated file."""

from pathlib import Path

from deploy.generate import alerts, dashboard, reference

ROOT = Path(__file__).parents[2]


def files() -> dict[str, str]:
    return {
        "deploy/monitoring/alerts.yaml": alerts.rule_file(),
        "deploy/monitoring/prometheusrule.yaml": alerts.operator_resource(),
        "deploy/monitoring/dashboard.json": dashboard.render(),
        "docs/metrics.md": reference.render(),
    }


if __name__ == "__main__":
    for name, text in files().items():
        (ROOT / name).write_text(text, encoding="utf-8")
