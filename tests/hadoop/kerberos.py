"""YARN as companies run it: with Kerberos, block tokens and SASL, and a user for each job."""

from collections.abc import Callable, Iterable
from pathlib import Path

from harness import Host, Process
from spark.installation import Spark

from .cluster import Variables, Yarn

REALM = "EXAMPLE.COM"
USERS = {"alice": 60003, "bob": 60004}
SERVICE = "hadoop/cluster"

# Maven has no container-executor, which is the part of YARN that changes user. This stands in.
JAVA_AS_THE_USER = """#!/bin/sh
if [ "$CONTAINER_ID" ]; then
    chown -hR "$USER" "${{LOCAL_DIRS%/appcache/*}}" "${{LOG_DIRS%/*}}"
    exec setpriv --reuid="$USER" --regid=65534 --clear-groups {java} "$@"
fi
exec {java} "$@"
"""


class SecureYarn(Yarn):

    def __init__(self, hosts: Iterable[Host], env_of: Callable[[str], Variables],
                 spark: Spark) -> None:
        super().__init__(hosts, env_of, spark)
        self.jvm += f" -Djava.security.krb5.conf={self.folder}/krb5.conf"
        java = self.folder / "jdk/bin/java"
        java.parent.mkdir(parents=True)
        java.write_text(
            JAVA_AS_THE_USER.format(java=f"{super().environment({})['JAVA_HOME']}/bin/java"))
        java.chmod(0o755)
        users = self.folder / "passwd"
        users.write_text(Path("/etc/passwd").read_text() + "".join(
            f"{name}:x:{uid}:65534::/nonexistent:/bin/sh\n" for name, uid in USERS.items()))
        for host in self.hosts:
            host.run(["mount", "--bind", users, "/etc/passwd"])

    def login(self, name: str) -> Variables:
        return {"KRB5PRINCIPAL": f"{name}@{REALM}", "KRB5KEYTAB": self.folder / "keytab"}

    def environment(self, env: Variables) -> Variables:
        return {
            **super().environment({}), "JAVA_HOME": self.folder / "jdk", **self.login(SERVICE),
            **env
        }

    def more_conf(self) -> Variables:
        principal, keytab = f"{SERVICE}@{REALM}", self.folder / "keytab"
        return {
            **super().more_conf(),
            "hadoop.security.authentication": "kerberos",
            "hadoop.security.auth_to_local": "RULE:[2:$1] RULE:[1:$1]",
            "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "authentication",
            "ignore.secure.ports.for.testing": "true",  # in place of certificates for the web pages
            "hadoop.http.filter.initializers": "",
            "yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled": "false",
            "yarn.nodemanager.resource.memory-mb": 1024 + 3 * 1152,
            **{
                f"dfs.{daemon}.kerberos.principal": principal
                for daemon in ("namenode", "datanode")
            },
            **{f"dfs.{daemon}.keytab.file": keytab
               for daemon in ("namenode", "datanode")},
            **{f"yarn.{daemon}manager.principal": principal
               for daemon in ("resource", "node")},
            **{f"yarn.{daemon}manager.keytab": keytab
               for daemon in ("resource", "node")},
        }

    def start_daemons(self) -> list[tuple[Process, str]]:
        properties = self.folder / "kdc.properties"
        properties.write_text(f"kdc.bind.address={self.host.address}\n")
        work = self.folder / "kdc"
        work.mkdir()
        self.daemons["kdc"] = self.enter_context(self.host.start(
            ["java", "-cp", f"{self.jars}/*", "org.apache.hadoop.minikdc.MiniKdc", work, properties,
             self.folder / "keytab", SERVICE, *USERS]))
        self.daemons["kdc"].wait_for_output("created keytab", self.timeout)
        (self.folder / "krb5.conf").write_text((work / "krb5.conf").read_text().replace(
            "localhost", self.host.address))
        return super().start_daemons()
