"""For tests of outbound rules, which run in the lab."""

import secrets
import uuid

from support.lab_guest import Guest

ALL_TRAFFIC = "0.0.0.0/0"


def transform(headers):
    return [{"transform": {"headers": headers}}]


def new_name():
    return f"key-{secrets.token_hex(4)}"


def guest_of(lab, box):
    """The same sandbox through the native API, with the lab's clients."""
    return Guest(lab.api, f"sbx_{uuid.UUID(box.sandbox_id[-32:])}")


def start(sdk, lab, **options):
    box = sdk.Sandbox.create(**options)
    guest = guest_of(lab, box)
    guest.install_roots(lab.world.authority.cert_pem.bytes())
    return box, guest
