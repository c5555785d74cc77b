from tests.cli.conftest import iihum  # noqa: F401
