"""AWS IAM for Amazon MSK: a request that AWS's own signer has signed serves as an OAuth token."""

import os
import re
from collections.abc import Callable, Mapping

from idestream_core.errors import SettingError
from idestream_core.extras import needs_extra
from idestream_core.transport.clients.failures import Retriable

MECHANISM = "AWS_MSK_IAM"
Tokens = Callable[[], tuple[str, float]]  # a token, and when it expires in seconds since 1970
_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def iam_tokens(servers: str, properties: Mapping[str, str]) -> Tokens:
    with needs_extra("aws"):
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer

    in_address = found[1] if (found := _REGION.search(servers)) else None
    region = properties.get("aws.region") or in_address or os.environ.get("AWS_REGION")
    if not region:
        raise SettingError(f"{MECHANISM} needs a region: set the client property aws.region, or AWS_REGION")

    def token() -> tuple[str, float]:
        try:
            if role := properties.get("aws.role.arn"):
                signed, expiry_ms = signer.generate_auth_token_from_role_arn(region, role)
            elif profile := properties.get("aws.profile"):
                signed, expiry_ms = signer.generate_auth_token_from_profile(region, profile)
            else:
                signed, expiry_ms = signer.generate_auth_token(region)
        except Exception as error:  # without credentials the signer fails with an AttributeError
            raise Retriable(
                f"cannot sign in to AWS ({type(error).__name__}); check its credentials"
            ) from error
        return signed, expiry_ms / 1000

    return token
