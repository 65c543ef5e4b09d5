"""Organisations, users and keys, made through the API."""

import contextlib
import uuid

from .client import Api
from .waiting import wait_until

ORGS = "/admin/api/v1/orgs"
PASSWORD = "correct horse battery staple"


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def acting_as(api, token):
    """A client of the same server, with another token."""
    return Api(api.url, api.data_url, token)


def try_log_in(api, email, password=PASSWORD):
    return api.post("/auth/v1/sessions", {"email": email, "password": password}, token=None)


def log_in(api, email, password=PASSWORD):
    return acting_as(api, try_log_in(api, email, password).expect(200)["token"])


class Org:
    """A new organisation. `admin` is a client with the key of an administrator of it."""

    def __init__(self, operator):
        self.operator = operator
        made = operator.post(ORGS, {"name": unique("org")}).expect(201)
        self.id, self.name = made["id"], made["name"]
        self.path = f"{ORGS}/{self.id}"
        self.admin = self.client("administrator")

    def key(self, role, by=None, **fields):
        body = {"name": unique("key"), "role": role} | fields
        return (by or self.operator).post(f"{self.path}/api-keys", body).expect(201)

    def client(self, role, **fields):
        return acting_as(self.operator, self.key(role, **fields)["token"])

    def user(self, role):
        body = {"email": f"{unique('user')}@example.test", "password": PASSWORD, "role": role}
        return self.operator.post(f"{self.path}/users", body).expect(201)

    def audit(self, query=""):
        return self.operator.items(f"{self.path}/audit?{query}")

    def close(self):
        """Deletes it, with its sandboxes, snapshots, secrets, templates and users."""
        if self.operator.get(self.path).status == 404:
            return
        self.operator.request("PATCH", self.path, {"rate_limit": 10**6}).expect(200)
        admin = self.client("administrator")
        admin.delete_sandboxes([item["id"] for item in admin.sandboxes()])
        for path, key in {
            "/v1/snapshots": "id",
            "/v1/credential-references": "credential_reference_id",
            "/v1/templates": "name",
            f"{self.path}/users": "id",
        }.items():
            owner = self.operator if key == "id" and path.startswith(ORGS) else admin
            for item in owner.items(path):
                if item[key] not in ("seed", "base"):
                    assert owner.delete(f"{path}/{item[key]}").status in (200, 204)
        wait_until(lambda: self.operator.delete(self.path).status == 204, f"{self.name} to empty")


@contextlib.contextmanager
def organisations(operator):
    """Gives a maker of organisations, which are deleted at the end."""
    with contextlib.ExitStack() as cleanup:
        yield lambda: cleanup.enter_context(contextlib.closing(Org(operator)))
