import asyncio
import os
from base64 import b64encode

import pytest

from hack.certificates import Authority
from scheduler.extender import ExtenderError
from tests.extender.calling import as_pod, call, extender_for
from tests.extender.server import ExtenderServer
from tests.harness.objects import pod

POD = as_pod(pod("p"))


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ours")


@pytest.fixture
def stranger(tmp_path):
    return Authority(tmp_path / "theirs")


def binds(server, **fields):
    before = len(server.requests["bind"])
    call(server.config(**fields), "bind", POD, "a")
    return len(server.requests["bind"]) == before + 1


def test_the_certificate_is_verified_unless_the_config_says_otherwise(authority, stranger):
    with ExtenderServer(bind={}, certificate=authority.issue("extender")) as server:
        assert binds(server, tlsConfig={"caFile": str(authority.certificate)})
        assert binds(server, tlsConfig={"insecure": True})
        assert binds(server, enableHTTPS=True)
        for fields in ({}, {"enableHTTPS": True, "tlsConfig": {"caFile": str(stranger.certificate)}}):
            with pytest.raises(ExtenderError, match="certificate verify failed"):
                binds(server, **fields)


def test_server_name_is_the_name_that_is_verified(authority):
    tls = {"caFile": str(authority.certificate)}
    with ExtenderServer(bind={}, certificate=authority.issue("extender", hosts=["extender.test"])) as server:
        assert binds(server, tlsConfig={**tls, "serverName": "extender.test"})
        with pytest.raises(ExtenderError, match="mismatch"):
            binds(server, tlsConfig=tls)


def test_a_client_certificate_comes_from_files_or_from_data(authority):
    pair = authority.issue("berth")
    paths = {"ca": authority.certificate, "cert": pair.certificate, "key": pair.key}
    files = {f"{name}File": str(path) for name, path in paths.items()}
    data = {f"{name}Data": b64encode(path.read_bytes()).decode() for name, path in paths.items()}
    with ExtenderServer(bind={}, certificate=authority.issue("extender"), client_ca=paths["ca"]) as server:
        assert binds(server, tlsConfig=files)
        assert binds(server, tlsConfig={**data, "keyFile": str(authority.issue("other").key)})
        with pytest.raises(ExtenderError):
            binds(server, tlsConfig={"caFile": files["caFile"]})


def test_a_rotated_file_is_followed_and_a_half_written_one_is_not(authority, stranger, tmp_path):
    ca = tmp_path / "ca.crt"

    def rotate(content, version):
        ca.write_bytes(content)
        os.utime(ca, (version, version))

    async def run(server):
        rotate(stranger.certificate.read_bytes(), 1)
        async with extender_for(server.config(tlsConfig={"caFile": str(ca)})) as extender:
            with pytest.raises(ExtenderError, match="certificate verify failed"):
                await extender.bind(POD, "a")
            for version, content in enumerate([authority.certificate.read_bytes(), b"-----BEGIN", b""], 2):
                rotate(content, version)
                await extender.bind(POD, "a")

    with ExtenderServer(bind={}, certificate=authority.issue("extender")) as server:
        asyncio.run(run(server))
        assert len(server.requests["bind"]) == 3


@pytest.mark.parametrize(
    "tls", [{"caFile": "absent.crt"}, {"caData": "anVuaw=="}, {"certData": "anVuaw==", "keyData": "anVuaw=="}]
)
def test_unusable_certificates_are_refused_at_once(tls):
    with pytest.raises(ExtenderError, match="cannot load tlsConfig"):
        extender_for({"tlsConfig": tls})
