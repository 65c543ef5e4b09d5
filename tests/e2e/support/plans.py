"""Short ways to write a plan, and builds that run one."""

from .images import Build


def run(script, **fields):
    return {"do": "run", "argv": ["/bin/sh", "-c", script], "label": f"RUN {script}"} | fields


def start(script, ready=None, **fields):
    checks = {"ready": ["/bin/sh", "-c", ready]} if ready else {}
    return {"do": "start", "apps": [{"argv": ["/bin/sh", "-c", script]}]} | checks | fields


def on(template):
    return {"do": "from", "template": template}


class PlanBuild(Build):
    """It starts at once. `plan` adds to the plan, and `fields` to the request."""

    def __init__(self, server, name, *steps, plan=None, **fields):
        self.server, self.api, self.name = server, server.api, name
        body = {"plan": {"source": "test", "steps": steps} | (plan or {})} | fields
        path = f"/admin/api/v1/templates/{name}/builds"
        self.path = f"{path}/{self.api.post(path, body).expect(202)['job_id']}"

    def counts(self):
        """Of one that must succeed: the steps that ran, and those from the cache."""
        self.succeed()
        build = self.finish()
        return build["steps_run"], build["steps_cached"]

    def lines(self):
        """Yields each line of the log as it comes, until the build ends."""
        after = 0
        while True:
            path = f"{self.path}/logs?after={after}&limit=1000"
            page = self.api.get(path, headers={"Prefer": "wait=10"}).expect(200)
            yield from page["data"]
            if page["data"]:
                after = page["data"][-1]["seq"]
            elif page["build"]["state"] in ("succeeded", "failed"):
                return

    def await_output(self, text):
        assert any(line["kind"] == "output" and line["text"] == text for line in self.lines())
