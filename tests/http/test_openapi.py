"""Requests that Schemathesis makes from the OpenAPI document, both valid and not."""

import os
import sys

from tests.deploy.tools import run

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_every_answer_is_as_the_document_says_and_none_is_a_500(plain, tmp_path):
    examples = os.environ.get("IIHUM_TEST_EXAMPLES", "30")
    options = [
        "--checks",
        CHECKS,
        "--mode",
        "all",
        "--phases",
        "coverage,fuzzing",
        "--max-examples",
        examples,
    ]
    command = ["-m", "schemathesis.cli", "run", f"{plain.address}openapi.json", *options, "--seed", 1]
    assert "Tested: 11" in run(sys.executable, *command, cwd=tmp_path, env=os.environ | {"NO_PROXY": "*"})
