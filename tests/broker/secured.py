"""A node with TLS, SASL and the authorizer on. Its plain port is the administrator's."""

import subprocess

from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from tests.broker.node import HOST, Broker, free_ports

PASSWORD = "correct horse=battery"
KEY_PASSWORD = "staple-4711"
PLAIN_USER, SCRAM_USER, CERTIFIED_USER = "plain", "scram", "certified"


def issue(folder, name, *options, password=None):
    """Write NAME.key and NAME.crt."""
    protection = ["-passout", f"pass:{password}"] if password else ["-nodes"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-keyout", f"{name}.key", *protection]
    command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.crt", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


class SecuredBroker(Broker):
    def __init__(self, folder):
        self.keys = folder
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=critical,CA:FALSE"]
        issue(folder, "ca", "-addext", "keyUsage=critical,keyCertSign")
        issue(folder, "node", *signed, "-addext", f"subjectAltName=IP:{HOST}")
        issue(folder, CERTIFIED_USER, *signed, password=KEY_PASSWORD)
        (folder / "node.pem").write_text(
            (folder / "node.key").read_text() + (folder / "node.crt").read_text()
        )
        ports = dict(zip(["SSL", "SASL_SSL"], free_ports(2), strict=True))
        self.addresses = {protocol: f"{HOST}:{port}" for protocol, port in ports.items()}
        security = "org.apache.kafka.common.security"
        scram = f"{security}.scram.ScramLoginModule required;"
        settings = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "node.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.crt",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                f"{security}.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="node";'
            ),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{security}.plain.PlainLoginModule required user_{PLAIN_USER}="{PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }
        super().__init__(listeners=ports, settings=settings)

    def start(self):
        super().start()
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials(
                    [UserScramCredentialUpsertion(SCRAM_USER, mechanism, PASSWORD)]
                )
