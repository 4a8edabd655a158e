"""--web.config.file: TLS, client certificates and basic authentication."""

import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import bcrypt
import httpx
import pytest
import trustme

from poolwatch.errors import ConfigError
from tests.servers.prometheus import promtool

HASH = bcrypt.hashpw("pä:ss".encode(), bcrypt.gensalt(4)).decode().replace("$2b$", "$2y$")  # As htpasswd writes it.
USERS = {"basic_auth_users": {"alice": HASH}}
ALICE = ("alice", "pä:ss")
IDENTITY = {"cert_file": "server.crt", "key_file": "server.key"}
MUTUAL = {**IDENTITY, "client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.crt"}


def issue(folder):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.crt")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    return authority


def trusting(authority, certificate=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    if certificate:
        certificate.configure_cert(context)
    return context


@pytest.fixture
def authority(tmp_path):
    return issue(tmp_path)


@pytest.fixture
def config(tmp_path, authority):
    def write(document):
        (tmp_path / "new.yml").write_text(json.dumps(document))
        return (tmp_path / "new.yml").replace(tmp_path / "web.yml")

    return write


def status(server, path="/metrics", verify=False, **options):
    try:
        return httpx.get(server.url + path, verify=verify, trust_env=False, timeout=30, **options).status_code
    except httpx.TransportError:
        return "no connection"


def test_a_file_that_promtool_accepts_is_honoured(serve, config, authority):
    suites = [
        "TLS_AES_128_GCM_SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
        "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    ]
    tls = {"max_version": "TLS12", "cipher_suites": suites, "curve_preferences": ["CurveP256"], **IDENTITY}
    headers = {"X-Frame-Options": "deny", "X-XSS-Protection": "1; mode=block"}
    path = config({"tls_server_config": tls, "http_server_config": {"http2": False, "headers": headers}, **USERS})
    promtool("check", "web-config", path)
    server = serve(web_config_file=path)
    response = httpx.get(server.url + "/metrics", auth=ALICE, verify=trusting(authority), trust_env=False)
    assert response.status_code == 200
    assert {name: response.headers[name] for name in headers} == headers
    with (
        socket.create_connection(("127.0.0.1", server.port)) as plain,
        trusting(authority).wrap_socket(plain, server_hostname="127.0.0.1") as client,
    ):
        assert client.cipher()[:2] == ("ECDHE-ECDSA-AES256-GCM-SHA384", "TLSv1.2")


def test_a_certificate_may_be_given_inline(serve, config, authority, tmp_path):
    inline = {name.removesuffix("_file"): (tmp_path / file).read_text() for name, file in IDENTITY.items()}
    assert status(serve(web_config_file=config({"tls_server_config": inline})), verify=trusting(authority)) == 200


def test_every_path_needs_the_right_user_and_password(serve, config):
    server = serve(web_config_file=config(USERS))
    for path in ("/metrics", "/sd", "/-/healthy", "/", "/api/status"):
        assert (status(server, path), status(server, path, auth=ALICE)) == (401, 200)
    for wrong in [("alice", ""), ("alice", "x" * 200), ("alice", "pä:ss\0"), ("bob", ALICE[1])]:
        assert status(server, auth=wrong) == 401
    for malformed in (b"Basic", b"Basic !!", b"Basic /w==", b"Basic \xff", b"Bearer YWxpY2U6cMOkOnNz"):
        assert status(server, headers={"Authorization": malformed}) == 401
    assert status(server, "/api/status", auth=ALICE, headers={"Host": "proxy.example"}) == 200


def test_bcrypt_is_paid_once_and_a_slow_check_holds_up_no_known_client(serve, config, monkeypatch):
    checked, began, released, checkpw = [], threading.Event(), threading.Event(), bcrypt.checkpw

    def check(password, hashed):
        checked.append(password)
        if password == b"slow":
            began.set()
            released.wait()
        return checkpw(password, hashed)

    monkeypatch.setattr(bcrypt, "checkpw", check)
    server = serve(web_config_file=config(USERS))
    assert status(server, auth=ALICE) == 200
    with ThreadPoolExecutor() as pool:
        guess = pool.submit(status, server, auth=("alice", "slow"))
        assert began.wait(30)
        answered = status(server, auth=ALICE)
        released.set()
    assert (answered, guess.result(), len(checked)) == (200, 401, 2)


def test_only_an_allowed_client_certificate_gets_in(serve, config, authority):
    server = serve(web_config_file=config({"tls_server_config": {**MUTUAL, "client_allowed_sans": ["prometheus"]}}))
    clients = [authority.issue_cert("prometheus"), authority.issue_cert("other"), trustme.CA().issue_cert("prometheus")]
    answers = [status(server, verify=trusting(authority, certificate)) for certificate in (*clients, None)]
    assert answers == [200, 403, "no connection", "no connection"]


def test_an_optional_certificate_or_plain_tls_is_not_authentication(serve, config):
    path = config({"tls_server_config": {**MUTUAL, "client_auth_type": "VerifyClientCertIfGiven"}})
    assert status(serve(web_config_file=path), "/api/status", headers={"Host": "other.example"}) == 403


def test_changes_apply_at_once_and_a_broken_one_keeps_the_old_rules(serve, config, tmp_path, caplog):
    tls = {"tls_server_config": IDENTITY}
    server = serve(web_config_file=config({**tls, **USERS}))
    assert status(server, auth=ALICE, verify=trusting(issue(tmp_path))) == 200
    config({"basic_auth_user": {}})
    assert (status(server), status(server, auth=ALICE)) == (401, 200)
    assert caplog.text.count("the old web settings stay") == 1
    config({**tls, "basic_auth_users": {"bob": HASH}})
    assert status(server, auth=ALICE) == 401


def test_a_file_caught_empty_while_it_is_rewritten_does_not_open_the_door(serve, config):
    path = config(USERS)
    server = serve(web_config_file=path)
    path.write_text("")
    assert status(server) == 401


def test_the_rate_limit_allows_its_burst(serve, config):
    server = serve(web_config_file=config({"rate_limit": {"interval": "1h30m", "burst": 2}}))
    assert [status(server) for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"basic_auth_users": {"alice": "hunter2"}}, "'alice' needs a bcrypt hash"),
        ({"basic_auth_users": {"alice": None}}, "'alice' needs a bcrypt hash"),
        ({"basic_auth": {}}, "did you mean `basic_auth_users`"),
        ({"tls_server_config": {"cert_file": "server.crt"}}, "needs both cert_file and key_file"),
        ({"tls_server_config": {**IDENTITY, "key_file": "ca.crt"}}, "belong together"),
        ({"tls_server_config": {**IDENTITY, "key_file": "gone"}}, "key_file: cannot read .*gone"),
        ({"tls_server_config": {**IDENTITY, "key": "hunter2"}}, "not both"),
        ({"tls_server_config": {**IDENTITY, "client_ca_file": "ca.crt"}}, "go together"),
        ({"tls_server_config": {**MUTUAL, "client_auth_type": "RequireAnyClientCert"}}, "must be one of"),
        ({"tls_server_config": {**IDENTITY, "min_version": "1.2"}}, "min_version: it must be one of TLS10"),
        ({"tls_server_config": {**IDENTITY, "cipher_suites": ["ALL"]}}, "cipher_suites: 'ALL'"),
        ({"http_server_config": {"headers": {"X-XSS-Protection": "1\r\nA: b"}}}, "X-XSS-Protection"),
        ({"rate_limit": {"interval": "soon"}}, "rate_limit.interval"),
    ],
)
def test_a_file_that_would_not_protect_as_it_says_stops_the_start(serve, config, document, cause):
    with pytest.raises(ConfigError, match=f"web.yml: .*{cause}") as caught:
        serve(web_config_file=config(document))
    assert "hunter2" not in str(caught.value)
