"""An organisation whose limits the operator sets, and whose member runs into them."""

import contextlib
from types import SimpleNamespace

from .teams import Org


class Limited(Org):
    """`view` stands for the server in a build that the member asks for."""

    def __init__(self, server):
        super().__init__(server.api)
        self.member = self.client("member")
        self.view = SimpleNamespace(api=self.member, state=getattr(server, "state", None))

    def try_limit(self, **body):
        return self.operator.request("PUT", f"{self.path}/limits", body)

    def limit(self, **body):
        return self.try_limit(**body).expect(200)

    @property
    def usage(self):
        return self.member.get(f"{self.path}/limits").expect(200)["usage"]


def limited(server):
    return contextlib.closing(Limited(server))
