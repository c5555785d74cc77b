"""The logins that librdkafka's settings alone cannot express."""

import os
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from miner.errors import BadInput

NO_KERBEROS = (
    ". GSSAPI is Kerberos, and is what an unset sasl.mechanism means. The confluent-kafka wheel is built "
    "without it: name another sasl.mechanism, or build against a librdkafka that has it with "
    "`pip install --force-reinstall --no-binary confluent-kafka confluent-kafka`"
)
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def token_login(config: Mapping[str, str]) -> dict[str, Any]:
    """The client settings that `sasl.mechanism=AWS_MSK_IAM` stands for. Empty for any other mechanism."""
    if config.get("sasl.mechanism") != "AWS_MSK_IAM":
        return {}
    try:
        signer = import_module("aws_msk_iam_sasl_signer.MSKAuthTokenProvider")
    except ImportError:
        raise BadInput("sasl.mechanism=AWS_MSK_IAM needs an extra: pip install 'iihum[msk]'") from None
    host = _MSK_HOST.search(config["bootstrap.servers"])
    region = host[1] if host else os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        raise BadInput("sasl.mechanism=AWS_MSK_IAM needs AWS_REGION, since --brokers does not name a region")

    def token(_: str | None) -> tuple[str, float]:
        try:
            text, expires_at = signer.generate_auth_token(region)
        except Exception as error:  # whatever the AWS SDK raises
            raise BadInput(f"cannot sign in to Amazon MSK: {error}") from None
        return text, expires_at / 1000

    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
