#!/usr/bin/env python3
"""
A coding agent: it clones a private repository, tries a model's patches until the tests pass, and
pushes a new branch. The sandbox never holds the token, and can reach that repository alone.

    eval "$(airlock env)"
    read -rs GIT_TOKEN && export GIT_TOKEN
    python3 examples/coding_agent.py https://git.example.com/team/app.git --model COMMAND

Without a git host or a model, run coding_agent_demo.py.
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from first_sandbox import call, request
from sandboxes import Result, Sandbox, new_sandbox

SCRIPTED_MODEL = shlex.join([sys.executable, str(Path(__file__).with_name("scripted_model.py"))])
CHECKOUT = "checkout"
PROMPT_PART_LIMIT = 100_000
OTHER_HOST = "elsewhere.test"


@contextlib.contextmanager
def stored_secret(value: str, host: str) -> Iterator[str]:
    """The secret's id. No policy can send it to another host, and no route returns it."""
    body = {"provider": "local", "request_id": str(uuid.uuid4()), "value": value, "hosts": [host]}
    secret_id = call("POST", "/v1/credential-references", body)["credential_reference_id"]
    try:
        yield secret_id
    finally:
        request("DELETE", f"/v1/credential-references/{secret_id}")


def policy_for(url: str, secret_id: str, username: str) -> object:
    """Allows the repository's paths, and has the gateway add the token to requests for them."""
    parts = urlsplit(url)
    host, port, path = parts.hostname, parts.port or 443, parts.path.rstrip("/")
    paths = [path.removesuffix(".git"), path.removesuffix(".git") + ".git"]
    login = {"scheme": "basic", "username": username, "credential_reference_id": secret_id}
    return {
        "egress": {
            "default_action": "deny",
            "allow": [{"domain": host, "ports": [port], "path_prefixes": paths}],
        },
        "tls_interception": "on",
        "network_credential_rules": [
            {
                "rule_id": "git",
                "destination": {"exact_host": host, "port": port},
                "supported_http_methods": ["GET", "POST"],
                "credential_header_bindings": [{"header_name": "Authorization"} | login],
            }
        ],
    }


def show_guards(sandbox: Sandbox, token: str) -> None:
    """The search for the token runs out here: to send it in would give it away."""
    script = "env; git config --list; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git ls-remote"
    seen = sandbox.check("sh", "-c", script, cwd=CHECKOUT)
    if token in seen or "header: authorization:" in seen.lower():
        sys.exit("the guest has a credential")
    print("the guest has no token in its variables, git's settings or git's requests")

    sandbox.run("curl", f"http://{OTHER_HOST}/")
    log = call("GET", f"{sandbox.path}/network-log")["data"]
    if {entry["verdict"] for entry in log if entry.get("host") == OTHER_HOST} != {"deny"}:
        sys.exit(f"the gateway did not refuse {OTHER_HOST}")
    print(f"the gateway refused a request to {OTHER_HOST}")


def ask(model: str, prompt: str) -> str:
    """The model runs out here, so its own key stays out of the sandbox too."""
    reply = subprocess.run(
        model, shell=True, input=prompt, stdout=subprocess.PIPE, encoding="utf-8", check=False
    )
    if reply.returncode:
        sys.exit(f"the model's command ended with status {reply.returncode}")
    return reply.stdout.rstrip("\n") + "\n"


def try_patch(sandbox: Sandbox, patch: str, test: str) -> Result:
    """Only the patch is staged, so what the tests leave behind is not committed."""
    applied = sandbox.run("git", "apply", "--index", "--recount", cwd=CHECKOUT, stdin=patch)
    return sandbox.run("sh", "-c", test, cwd=CHECKOUT) if applied.passed else applied


def repair(sandbox: Sandbox, failure: str, options: argparse.Namespace) -> None:
    script = "git grep -Ilz '' | xargs -0r tail -vn +1 --"
    files = sandbox.check("sh", "-c", script, cwd=CHECKOUT)[:PROMPT_PART_LIMIT]
    prompt = f"Make `{options.test}` pass. Reply with a patch for `git apply` and nothing else.\n"
    prompt += f"\n# The files\n{files}\n# The tests' output\n{failure[-PROMPT_PART_LIMIT:]}"

    # Unlike `git reset`, this also undoes what a patch does to processes, and outside the checkout.
    checkpoint = sandbox.act("checkpoint")["snapshot_id"]
    try:
        for attempt in range(1, options.attempts + 1):
            patch = ask(options.model, prompt)
            result = try_patch(sandbox, patch, options.test)
            if result.passed:
                print(f"patch {attempt} passes")
                return
            sandbox.act("rollback", snapshot_name=checkpoint)
            print(f"patch {attempt} fails: rolled back")
            prompt += f"\n# A patch that failed\n{patch}\n{result.output[-PROMPT_PART_LIMIT:]}"
        sys.exit("no patch passed, so nothing was pushed")
    finally:
        request("DELETE", f"/v1/snapshots/{checkpoint}")


def push(sandbox: Sandbox) -> None:
    branch = f"agent/{uuid.uuid4().hex[:8]}"
    author = ["-c", "user.name=Coding agent", "-c", "user.email=agent@example.com"]
    sandbox.check("git", *author, "commit", "-m", "Make the tests pass", cwd=CHECKOUT)
    sandbox.check("git", "push", "origin", f"HEAD:refs/heads/{branch}", cwd=CHECKOUT)
    print(f"pushed {branch}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url", help="the repository, as https://HOST/PATH")
    parser.add_argument("--model", default=SCRIPTED_MODEL, help="reads a prompt, prints a patch")
    parser.add_argument("--test", default="python3 -m unittest", help="default: %(default)s")
    parser.add_argument("--attempts", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--template", default="seed", help="has git, curl and what the tests need")
    parser.add_argument("--username", default="x-access-token", help="goes with the token")
    options = parser.parse_args()
    parts = urlsplit(options.url)
    if parts.scheme != "https" or not parts.hostname or "@" in parts.netloc:
        parser.error("the URL must be like https://HOST/PATH, with no login in it")
    return options


def main() -> None:
    options = parse_options()
    # Taken out, so that the model's command does not inherit it.
    token = os.environ.pop("GIT_TOKEN", "").strip()
    if not token:
        sys.exit("Set GIT_TOKEN to a token that may push to the repository.")
    with (
        stored_secret(token, urlsplit(options.url).hostname) as secret_id,
        new_sandbox(
            template=options.template,
            network_policy=policy_for(options.url, secret_id, options.username),
        ) as sandbox,
    ):
        cloned = sandbox.run("git", "clone", "--quiet", options.url, CHECKOUT)
        if not cloned.passed:
            sys.exit(f"{cloned.output}The clone failed: check the URL, GIT_TOKEN and --username.")
        print(f"cloned {options.url}")
        show_guards(sandbox, token)
        tests = sandbox.run("sh", "-c", options.test, cwd=CHECKOUT)
        print("the tests pass already" if tests.passed else "the tests fail")
        if not tests.passed:
            repair(sandbox, tests.output, options)
            push(sandbox)


if __name__ == "__main__":
    main()
