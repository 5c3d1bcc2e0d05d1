"""Decides from the kernel's counters and Shunt's whether the bytes took the path they should."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .metrics import percent
from .variants import Variant

REQUIRED_SHARE = 0.95
# Between hosts the control channel is on TCP too. It takes 4 to 7 KB with its headers, which is a
# twentieth of an emulated ping-pong.
CONTROL_BYTES = 8192


@dataclass
class Evidence:
    payload_bytes: float = 0  # the least that the workload moved, by its own account
    kernel_bytes: float = 0  # what the kernel's TCP carried meanwhile
    shunt_bytes: Mapping[str, int] = field(default_factory=dict)  # sent, by path
    reasons: Mapping[str, int] = field(default_factory=dict)  # why connections were on TCP
    whole_run: bool = True  # False: the first two cover only the timed part

    @property
    def tcp_share(self) -> float:
        """Headers can take it above 1."""
        return self.kernel_bytes / self.payload_bytes


def path_fault(variant: Variant, evidence: Evidence) -> str | None:
    """Says what is wrong, or returns None."""
    if variant.path == "none":
        return None
    if evidence.payload_bytes <= 0:
        return "the workload moved no bytes"
    if variant.library == "shunt" and (fault := _shunt_fault(variant, evidence)):
        return fault
    if variant.path == "any":
        return None
    on_tcp = evidence.tcp_share
    if variant.path in ("verbs", "rsocket"):
        on_tcp -= CONTROL_BYTES / evidence.payload_bytes
    if on_tcp < REQUIRED_SHARE if variant.path == "tcp" else on_tcp > 1 - REQUIRED_SHARE:
        return f"the kernel's TCP carried {percent(on_tcp)} of the bytes"
    return None


def _shunt_fault(variant: Variant, evidence: Evidence) -> str | None:
    total = sum(evidence.shunt_bytes.values())
    if total == 0:
        return "Shunt counted no bytes"
    # A warm-up that is left out of the figures may travel on TCP.
    expected = total if evidence.whole_run or variant.path == "tcp" else evidence.payload_bytes
    share = evidence.shunt_bytes.get(variant.path, 0) / expected
    if share >= REQUIRED_SHARE or variant.path == "any":
        return None
    reasons = ", ".join(sorted(reason for reason in evidence.reasons if reason))
    return (f"Shunt counted {percent(share)} of the bytes on {variant.path}"
            + (f" ({reasons})" if reasons else ""))
