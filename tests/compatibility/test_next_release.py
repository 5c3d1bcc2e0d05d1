"""A later release, with features and frames that this one does not know, still accelerates."""

import re

import pytest

from endpoints import MIB, assert_carried_by, connect, exchange, finish
from harness import BUILD

NEXT = BUILD / "tests/compatibility/libshunt-next.so"
NEXT_MANDATORY = BUILD / "tests/compatibility/libshunt-next-mandatory.so"


def features_agreed(end):
    return {int(bits, 0) for bits in re.findall(r"^new features: (\w+)$", end.process.output(),
                                                re.MULTILINE)}


@pytest.mark.parametrize("role", ["server", "client"])
def test_unknown_features_and_optional_frames_are_passed_over(site, role):
    later = {role: {"library": NEXT}}
    ends = server, client = connect(site.server(**later.get("server", {})),
                                    site.client(**later.get("client", {})))
    for end in ends:
        end.until_on(site.path)
    assert_carried_by(site.path, exchange(ends, MIB))
    finish(*ends)
    assert features_agreed(server if role == "server" else client) == {0}


def test_two_later_releases_agree_on_their_features(one_host):
    ends = one_host.upgraded(library=NEXT)
    assert [features_agreed(end) for end in ends] == [{0xffffffff}] * 2


def test_an_unknown_mandatory_frame_is_a_protocol_error(one_host):
    ends = server, _ = connect(one_host.server(), one_host.client(library=NEXT_MANDATORY))
    server.process.wait_for_output("broke the protocol")
    assert_carried_by("tcp", exchange(ends, MIB))
    finish(*ends)
