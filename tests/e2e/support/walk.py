"""
Random operations, sent side by side, and held against the model. The seed fixes the choices but not
the threads' timing, so the model follows the order of acceptance, in which operation ids sort.
"""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .audit import audit, checkpoints_of
from .client import Response, Sandbox, new_key
from .contents import assert_holds, create_marked, read_marks, write_marks
from .faults import NO_ANSWER
from .model import Model, Modelled

SEED = int(os.environ.get("AIRLOCK_TEST_SEED") or 1)
THREADS = 4
REQUESTS_PER_ROUND = 8
FEWEST_SANDBOXES, MOST_SANDBOXES = 2, 4
LONGEST_LIFE_OF_SERVER = 0.5  # in seconds, from a round's first request

# These can take long, so a delete cuts them short.
BOOTING = {"start", "rollback"}
# What leads to a boot is rare, as that takes seconds.
WEIGHTS = {"pause": 4, "suspend": 4, "wake": 6, "resume": 2, "restore": 2, "start": 2}
WEIGHTS |= {"stop": 1, "kill": 1, "delete": 1, "update": 2, "fork": 3}
WEIGHTS |= {"checkpoint": 5, "rollback": 6, "create": 2, "discard": 2}


@dataclass
class Request:
    action: str
    target: str  # a sandbox, or for `create` and `discard` a checkpoint
    fields: dict
    key: str = field(default_factory=new_key)
    answer: Response | None = None
    repeated: bool = False

    def send(self, api):
        path = f"/v1/sandboxes/{self.target}"
        method, path = {
            "create": ("POST", "/v1/sandboxes"),
            "update": ("PATCH", path),
            "delete": ("DELETE", path),
            "discard": ("DELETE", f"/v1/snapshots/{self.target}"),
        }.get(self.action, ("POST", f"{path}:{self.action}"))
        options = {"key": self.key, "headers": {"Prefer": "wait=0"}}
        self.answer = api.request(method, path, self.fields or None, **options)


def outcome_of(operation):
    if operation["state"] != "succeeded":
        return operation["terminal_error_code"]
    response = operation["result"].get("controller_response") or {}
    return "already" if response.get("already_completed") else "done"


class Walk:
    def __init__(self, server, seed, boots):
        self.boots = boots
        self.weights = WEIGHTS if boots else WEIGHTS | {"stop": 0, "kill": 0}
        self.server = server
        self.api = server.api
        self.random = random.Random(seed)
        self.model = Model()
        self.bystanders = set()  # ids of sandboxes that the model does not know

    def create(self):
        """A running sandbox and its Marks."""
        return create_marked(self.api)

    def kill_server(self):
        self.server.kill()

    def start_server(self):
        self.server.start()

    def choose(self):
        """A Request, or None if the action that was drawn has no target."""
        draw, checkpoints = self.random, self.model.checkpoints
        (action,) = draw.choices(list(self.weights), list(self.weights.values()))
        target = draw.choice(list(self.model.sandboxes))
        memory = not self.boots or draw.random() < 0.9
        if action in ("create", "discard", "rollback"):
            own = [name for name, saved in checkpoints.items() if saved.owner == target]
            if not (choices := own if action == "rollback" else list(checkpoints)):
                return None
            name = draw.choice(choices)
            if action == "rollback":
                restart = draw.random() < 0.3
                fields = {"snapshot_name": name, "memory": memory, "auto_restart": restart}
                return Request(action, target, fields)
            fields = {"template": name, "restore_memory": memory and checkpoints[name].full}
            return Request(action, name, fields if action == "create" else {})
        fields = {
            "update": {"metadata": {"drawn": draw.randrange(10**6)}},
            "fork": {"count": draw.randint(1, 2)},
            "checkpoint": {"memory": memory},
        }
        return Request(action, target, fields.get(action, {}))

    def send_all(self, requests, kill):
        def send(request):
            with contextlib.suppress(*NO_ANSWER if kill else ()):
                request.send(self.api)

        with ThreadPoolExecutor(THREADS) as threads:
            sent = threads.map(send, requests)
            if kill:
                time.sleep(LONGEST_LIFE_OF_SERVER * self.random.random() ** 2)
                self.kill_server()
            list(sent)
        if kill:
            print("killed the server")
            self.start_server()
        for request in requests:
            if not request.answer:
                request.repeated = True
                request.send(self.api)

    def follow(self, requests):
        """Takes the model through the operations, and compares their outcomes."""
        model = self.model
        accepted = [request for request in requests if request.answer.status == 202]
        # A wake or a delete may be answered with the like operation that is last in line.
        by_id = {request.answer.json["operation_id"]: request for request in accepted}
        doomed = {request.target for request in accepted if request.action == "delete"}
        for _, request in sorted(by_id.items()):
            operation = self.api.finish(request.answer.json)
            print(request.action, request.target, request.fields, outcome_of(operation))
            if operation["state"] == "canceled":
                assert request.target in doomed and request.action in BOOTING, operation
                model.sandboxes[request.target].state = "deleting"
                continue
            wanted = model.apply(request, operation["result"] or {})
            assert outcome_of(operation) == wanted, str(operation["terminal_error"])

        discards = [request for request in requests if request.action == "discard"]
        gone = {each.target for each in discards if each.answer.status == 204 or each.repeated}
        gone |= {name for name, each in model.sandboxes.items() if each.state == "deleted"}
        for request in requests:
            if request.answer.status not in (202, 204):
                request.answer.expect_error(404, "not_found")
                assert {request.target, request.fields.get("snapshot_name")} & gone, request
        for name in gone:
            model.sandboxes.pop(name, None)
            model.checkpoints.pop(name, None)

    def compare(self):
        audit(self.server)
        listed = {item["id"]: item for item in self.api.sandboxes()}
        states = {name: each.state for name, each in self.model.sandboxes.items()}
        states |= dict.fromkeys(self.bystanders, "running")
        assert {name: item["state"] for name, item in listed.items()} == states
        assert {
            item["id"]: (item["sandbox_id"], item["snapshot_type"] == "full")
            for item in checkpoints_of(self.api)
        } == {name: (each.owner, each.full) for name, each in self.model.checkpoints.items()}
        for name, modelled in self.model.sandboxes.items():
            assert modelled.metadata in (None, listed[name]["metadata"])
            if modelled.state == "running":
                assert read_marks(Sandbox(self.api, name)) == modelled.marks, name
                modelled.marks = write_marks(Sandbox(self.api, name))

    def keep_few(self):
        sandboxes = self.model.sandboxes
        while len(sandboxes) < FEWEST_SANDBOXES:
            sandbox, marks = self.create()
            sandboxes[sandbox.id] = Modelled("running", marks)
        while len(sandboxes) > MOST_SANDBOXES:
            name = self.random.choice(list(sandboxes))
            self.api.delete_sandboxes([name])
            del sandboxes[name]

    def step(self, share_of_kills):
        """One round of requests, to the end of their operations."""
        requests = []
        while len(requests) < REQUESTS_PER_ROUND:
            requests += filter(None, [self.choose()])
        self.send_all(requests, kill=self.random.random() < share_of_kills)
        self.follow(requests)

    def look_into_all(self):
        """Also into those that rest, and so leaves all running."""
        for name, modelled in self.model.sandboxes.items():
            assert_holds(Sandbox(self.api, name), modelled.state, modelled.marks)
            modelled.state = "running"

    def run(self, rounds, share_of_kills):
        for number in range(rounds):
            print(f"round {number}")
            self.keep_few()
            self.step(share_of_kills)
            self.compare()
        self.look_into_all()
