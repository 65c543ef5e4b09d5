"""A template that is saved with its commands running, which each VMM does in its own way."""

from support.images import busybox_archive, start_import
from support.plans import PlanBuild, on, start

SERVE = "echo up; sleep 3; mkdir /www; echo $GREETING >/www/index.html; httpd -f -p 8000 -h /www"
FETCH = "wget -qO- http://127.0.0.1:8000/"


def test_a_sandbox_begins_with_its_server_ready(server, new_sandbox, tmp_path):
    try:
        start_import(server, "web", busybox_archive(tmp_path)).succeed()
        steps = [on("web"), {"do": "env", "vars": {"GREETING": "hello"}}, start(SERVE, FETCH)]
        small = {"resources": {"memory_mib": 256, "disk_mib": 64}}
        offline = {"egress": {"default_action": "deny"}}
        build = PlanBuild(server, "web", *steps, plan=small, network_policy=offline)
        build.succeed()
        assert "\nup" in build.log
        booted = server.log.count("booted template")
        sandbox = new_sandbox(template="web")
        assert sandbox.sh(FETCH) == "hello"
        assert [process["process_id"] for process in sandbox.processes()] == ["start"]
        assert server.log.count("booted template") == booted
    finally:
        server.api.delete("/v1/templates/web")
    sandbox.suspend()
    sandbox.wake()
    assert sandbox.sh(FETCH) == "hello"
