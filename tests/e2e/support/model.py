"""What docs/state.md says that each operation does to a sandbox's state and contents."""

from dataclasses import dataclass

from .contents import Marks

# An action's sources and its goal.
CHANGES = {
    "pause": ({"running"}, "paused"),
    "suspend": ({"running", "paused"}, "suspended"),
    "wake": ({"paused", "suspended"}, "running"),
    "resume": ({"paused"}, "running"),
    "restore": ({"suspended"}, "running"),
    "stop": ({"running", "paused", "suspended"}, "stopped"),
    "kill": ({"running", "paused", "suspended"}, "stopped"),
    "start": ({"paused", "suspended", "stopped"}, "running"),
    "delete": ({"running", "paused", "suspended", "stopped", "deleting"}, "deleted"),
}


@dataclass
class Modelled:
    state: str
    marks: Marks
    metadata: dict | None = None  # None until the test has set it


@dataclass
class Checkpoint:
    owner: str
    marks: Marks
    full: bool


class Model:
    def __init__(self):
        self.sandboxes = {}
        self.checkpoints = {}

    def apply(self, request, result):
        """How the operation must end: "done", "already" or "conflict". `result` gives new ids."""
        fields = request.fields
        if request.action == "create":
            saved = self.checkpoints[request.target]
            marks = saved.marks if fields["restore_memory"] else saved.marks.on_disk
            self.sandboxes[result.get("sandbox_id")] = Modelled("running", marks)
            return "done"
        sandbox = self.sandboxes[request.target]
        if request.action in CHANGES:
            return self.change(sandbox, request.action)
        if sandbox.state in ("deleting", "deleted"):
            return "conflict"
        if request.action == "update":
            sandbox.metadata = fields["metadata"]
        elif request.action == "fork":
            assert not result or len(result["results"]) == fields["count"]
            for child in result.get("results", []):
                self.sandboxes[child["sandbox_id"]] = Modelled("running", sandbox.marks)
        elif request.action == "checkpoint":
            full = fields["memory"] and sandbox.state != "stopped"
            marks = sandbox.marks if full else sandbox.marks.on_disk
            self.checkpoints[result.get("snapshot_id")] = Checkpoint(request.target, marks, full)
        else:
            self.roll_back(sandbox, **fields)
        return "done"

    def change(self, sandbox, action):
        sources, goal = CHANGES[action]
        if sandbox.state not in sources:
            return "already" if sandbox.state == goal else "conflict"
        sandbox.state = goal
        kept = {"stop": sandbox.marks.on_disk, "kill": sandbox.marks.synced_only}
        sandbox.marks = kept.get(action, sandbox.marks)
        return "done"

    def roll_back(self, sandbox, snapshot_name, memory, auto_restart):
        saved = self.checkpoints[snapshot_name]
        full = saved.full and memory
        sandbox.marks = saved.marks if full else saved.marks.on_disk
        if auto_restart or (full and sandbox.state == "running"):
            sandbox.state = "running"
        else:
            sandbox.state = "suspended" if full else "stopped"
