"""A broker with TLS, logins and an authorizer. Its plain listener is the tests' own, with every right."""

import secrets
import subprocess

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.broker import JarBroker
from tests.processes import PATIENCE, free_port, wait_for

USERS = 90
STORE_PASSWORD = "only-for-tests"


def make_certificate(folder, name):
    """A key store with a self-signed certificate for 127.0.0.1, and that certificate as PEM."""
    store, certificate = folder / f"{name}.p12", folder / f"{name}.pem"
    keytool = ["keytool", "-keystore", store, "-storepass", STORE_PASSWORD, "-alias", name]
    subject = ["-dname", f"CN={name}", "-ext", "san=ip:127.0.0.1"]
    subprocess.run([*keytool, "-genkeypair", "-keyalg", "EC", *subject], check=True, capture_output=True)
    subprocess.run([*keytool, "-exportcert", "-rfc", "-file", certificate], check=True, capture_output=True)
    return store, certificate


class SecuredBroker(JarBroker):
    def __init__(self, folder):
        ports = {"SASL_SSL": free_port(), "SSL": free_port()}
        super().__init__(folder, listeners=ports)
        self.secure_address, self.mutual_address = (f"127.0.0.1:{port}" for port in ports.values())
        self.store, self.certificate = make_certificate(folder, "broker")
        self.passwords = {f"user{n}": f"pw{secrets.token_hex(12)}" for n in range(USERS)}
        self.unused = iter(self.passwords)
        logins = " ".join(f'user_{user}="{password}"' for user, password in self.passwords.items())
        modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
        self.settings |= {
            "ssl.keystore.location": self.store,
            "ssl.truststore.location": self.certificate,
            "ssl.truststore.type": "PEM",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.password": STORE_PASSWORD,
            "ssl.keystore.type": "PKCS12",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            f"{listener}.oauthbearer.sasl.jaas.config": (
                f"{modules}.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
            "transaction.max.timeout.ms": 300_000,
            f"{listener}.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {logins};",
            f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }

    def login(self, user, **changes):
        """The options that log in as `user`. In `changes`, an underscore stands for a dot."""
        settings = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": self.certificate,
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": self.passwords[user],
        } | {name.replace("_", "."): value for name, value in changes.items()}
        path = self.folder / f"{user}-{secrets.token_hex(4)}.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        return "--brokers", self.secure_address, "--kafka-config", path

    def new_user(self, rights):
        self.grant(user := next(self.unused), rights)
        return user

    def grant(self, user, rights):
        """A right is a resource type, a name, which may end in `*`, and an operation."""
        admin = AdminClient({"bootstrap.servers": self.address})
        bindings = [
            AclBinding(
                ResourceType[kind.upper().replace(" ", "_")],
                name.removesuffix("*"),
                ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation.upper().replace("CONFIGS", "_CONFIGS")],
                AclPermissionType.ALLOW,
            )
            for kind, name, operation in set(rights)
        ]
        for creation in admin.create_acls(bindings, request_timeout=PATIENCE).values() if rights else ():
            creation.result()
        anything = ResourceType.ANY, None, ResourcePatternType.ANY
        own = AclBindingFilter(*anything, f"User:{user}", None, AclOperation.ANY, AclPermissionType.ANY)
        wait_for(lambda: len(admin.describe_acls(own).result()) == len(bindings), "the rights to apply")
