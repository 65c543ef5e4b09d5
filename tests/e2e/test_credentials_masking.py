"""A secret that an origin sends back does not reach the guest."""

import base64
import gzip
import json
import zlib
from urllib.parse import quote

import brotli
import pytest
import zstandard

from support import output_of
from support.lab_guest import CURL_TIMED_OUT, exit_code_of
from support.lab_http import Reply
from support.lab_policy import credential, policy

URL = "https://api.test/echo"
CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}

pytestmark = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


@pytest.fixture
def secret(lab, guest):
    stored = lab.secret()
    rule = credential(stored, "api.test", where={"path_prefix": "/echo"})
    guest.set_policy(policy("api.test", "cdn.test", credentials=[rule]))
    return stored


def masked(text):
    return "*" * len(text)


def test_headers_bodies_and_trailers_are_masked(guest, world, secret, version):
    def echo(request):
        value = request.header("authorization")
        return Reply(f"<{value}>".encode(), 401, {"x-seen": value}, {"x-last": value})

    world.routes["/echo"] = echo
    fetched = guest.curl(version, URL)
    shown = f"Bearer {masked(secret.value)}"
    assert f"x-seen: {shown}\r\n" in fetched.head
    assert fetched.body.decode().strip() == f"<{shown}>x-last: {shown}"


def test_encoded_forms_are_masked_on_any_path_of_the_host(guest, world, secret, version):
    value = secret.value
    forms = [value, quote(value, safe=""), quote(value), json.dumps(value)[1:-1]]
    forms.append(forms[-1].replace("/", "\\/"))
    for before in ("", "u:", "user"):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            forms.append(encode(f"{before}{value}".encode()).decode())
    world.routes["/other"] = Reply("\n".join(forms).encode())

    lines = guest.curl(version, "https://api.test/other").text.split("\n")
    assert [len(line) for line in lines] == [len(form) for form in forms]
    # base64 shares its first and last few characters with the text around the secret.
    assert [line[8:-4] for line in lines] == [masked(form[8:-4]) for form in forms]
    assert guest.curl(version, "https://cdn.test/other").text.split("\n") == forms


def test_a_secret_is_masked_across_chunks(guest, world, secret, version):
    feed, value = world.feed(), secret.value.encode()
    world.routes["/echo"] = Reply(feed)
    with guest.download(version, URL) as events:
        # Each wait proves that the gateway has read the piece, with the start of the secret in it.
        output, rest, expected = b"", b"", ""
        for split in range(1, len(value)):
            marker = f"({split})"
            feed.send(rest + marker.encode() + value[:split])
            output += events.until_output(marker.encode())
            rest, expected = value[split:], expected + marker + masked(value)
        feed.send(rest + b"<end>" + value[:5])
        feed.end()
        output += output_of(events.rest())
    assert output.decode() == expected + "<end>" + secret.value[:5]


def test_compressed_bodies_are_masked(guest, world, secret, version):
    padding = "".join(f"{number} " for number in range(30_000))
    for coding, compress in CODINGS.items():
        packed = compress(f"{padding}{secret.value}{padding}{secret.value}".encode())
        pieces = [packed[at : at + 5000] for at in range(0, len(packed), 5000)]
        for body in (packed, pieces):
            world.routes["/echo"] = Reply(body, headers={"content-encoding": coding})
            text = guest.curl(version, "--compressed", URL).text
            assert text.split(padding) == ["", masked(secret.value), masked(secret.value)], coding


def test_a_compressed_stream_is_not_held_back(guest, world, secret, version):
    feed, packer = world.feed(), zlib.compressobj(wbits=31)
    world.routes["/echo"] = Reply(feed, headers={"content-encoding": "gzip"})
    with guest.download(version, "--compressed", URL) as events:
        feed.send(packer.compress(f"{secret.value}\n".encode()) + packer.flush(zlib.Z_SYNC_FLUSH))
        assert events.until_output(b"\n").decode() == f"{masked(secret.value)}\n"
        feed.end()
        assert exit_code_of(events.rest()) not in (0, CURL_TIMED_OUT), "the gzip has no end"


def test_a_coding_that_cannot_be_searched_is_refused(guest, world, secret, version):
    world.routes["/echo"] = Reply(secret.value[::-1].encode(), headers={"content-encoding": "rev"})
    fetched = guest.curl(version, URL)
    assert fetched.status == 502
    assert secret.value[::-1].encode() not in fetched.output
    assert guest.curl(version, "https://cdn.test/echo").text == secret.value[::-1]


def test_a_rotated_value_stays_masked(lab, guest, world, secret, version):
    old = secret.value
    lab.rotate(secret)
    world.routes["/echo"] = Reply(f"{old} {secret.value}".encode())
    assert guest.curl(version, URL).text == f"{masked(old)} {masked(secret.value)}"
