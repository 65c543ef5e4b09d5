"""The examples and the benchmark run as their instructions say."""

import contextlib
import csv
import json
import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import AIRLOCK, ROOT, guard
from support.lab_sites import REPOSITORY

EXAMPLES = ROOT / "examples"
SAMPLES = EXAMPLES / "samples"
GIT_URL = f"https://git.test/{REPOSITORY}.git"
MENDED_LINE = "+    return (ordered[middle] + ordered[~middle]) / 2"


def example(name, *arguments):
    # -S leaves out every installed package.
    return [sys.executable, "-BS", EXAMPLES / name, *arguments]


def run_example(name, env, *arguments, **options):
    options |= {"env": env, "capture_output": True, "text": True, "timeout": guard(120)}
    return subprocess.run(example(name, *arguments), check=False, **options)


@contextlib.contextmanager
def leaving_nothing(api):
    def everything():
        paths = ("sandboxes", "snapshots", "credential-references")
        pages = [api.get(f"/v1/{path}?limit=1000").expect(200)["data"] for path in paths]
        return {
            item.get("id") or item["credential_reference_id"] for page in pages for item in page
        }

    before = everything()
    yield
    assert everything() <= before


def first_sandbox(env, *command):
    return run_example("first_sandbox.py", env, *command)


def assert_deleted(api, result):
    sandbox_id = re.search(r"^deleted (sbx_\S+)$", result.stderr, re.MULTILINE)[1]
    api.get(f"/v1/sandboxes/{sandbox_id}").expect_error(404, "not_found")


@pytest.mark.smoke
def test_first_sandbox_greets_from_a_guest(server, sandbox):
    result = first_sandbox(server.env)
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"Hello from \S+, on Linux (\S+)\n", result.stdout)[1] == sandbox.sh(
        "uname -r"
    )
    assert_deleted(server.api, result)


def test_first_sandbox_passes_the_exit_code_on(server):
    result = first_sandbox(server.env, "sh", "-c", "echo out; echo err >&2; exit 5")
    assert (result.returncode, result.stdout) == (5, "out\n")
    assert "\nerr\n" in result.stderr
    assert_deleted(server.api, result)


def test_first_sandbox_explains_failures_and_cleans_up(server):
    result = first_sandbox(server.env, "no-such-program")
    assert result.returncode == 1
    assert "no-such-program" in result.stderr
    assert_deleted(server.api, result)
    assert "airlock env" in first_sandbox({}).stderr


def test_rollout_fanout_keeps_only_the_best_patch(server, api, new_sandbox):
    before = {item["id"] for item in api.sandboxes()}
    result = run_example("rollout_fanout.py", server.env)
    assert result.returncode == 0, result.stderr
    assert result.stderr.splitlines() == [
        "passed 1: no patch",
        "passed 2: sort",
        "passed 4: sort, average",
        "passed 1: take the first",
    ]
    assert {item["id"] for item in api.sandboxes()} <= before
    snapshot_id = result.stdout.strip()
    assert new_sandbox(template=snapshot_id).sh("python3 test_median.py").count("pass") == 4
    assert api.delete(f"/v1/snapshots/{snapshot_id}").status == 204


@pytest.mark.parametrize(
    ("name", "env", "arguments", "advice"),
    [
        ("rollout_fanout.py", {}, [], "airlock env"),
        ("web_preview.py", {}, [], "airlock env"),
        ("web_preview.py", {}, ["missing"], "missing is not a folder"),
        ("data_analysis.py", {}, [], "airlock env"),
        ("data_analysis.py", {}, ["missing.csv"], "No such file"),
        ("coding_agent.py", {"GIT_TOKEN": "token"}, [GIT_URL], "airlock env"),
        ("coding_agent.py", {}, [GIT_URL], "Set GIT_TOKEN"),
        ("coding_agent.py", {}, ["git@git.test:team/app"], "https://HOST/PATH"),
        ("coding_agent.py", {}, ["https://me:token@git.test/team/app"], "no login"),
    ],
)
def test_an_example_says_what_it_lacks(name, env, arguments, advice):
    result = run_example(name, env, *arguments)
    assert result.returncode != 0
    assert advice in result.stderr
    assert "Traceback" not in result.stderr


@pytest.fixture
def git(world):
    """Runs git in the lab's repository, whose main branch has the sample project meanwhile."""

    def run(*arguments, **options):
        return world.git.git(REPOSITORY, *arguments, **options)

    world.git.token = secrets.token_hex(20)
    start = run("rev-parse", "main")
    history = "commit refs/heads/main\ncommitter Lab <lab@example.com> 0 +0000\n"
    history += f"data 6\nSample\nfrom {start}\n"
    for path in SAMPLES.glob("project/*.py"):
        history += f"M 644 inline {path.name}\ndata {path.stat().st_size}\n{path.read_text()}\n"
    run("fast-import", "--quiet", input=history)
    yield run
    run("update-ref", "refs/heads/main", start)
    for branch in agent_branches(run):
        run("branch", "-D", branch)


def agent_branches(git):
    return git("branch", "--list", "agent/*").split()


def coding_agent(lab, *options, token=None):
    env = lab.server.env | {"GIT_TOKEN": token or lab.world.git.token}
    with leaving_nothing(lab.api):
        return run_example("coding_agent.py", env, GIT_URL, *options)


def test_coding_agent_pushes_the_patch_that_passes(lab, world, git):
    main = git("rev-parse", "main")
    # The sample's tests, without the seconds that unittest takes to load under emulation.
    test = "python3 -Sc 'from median import *; assert median([9, 1, 2]) + median([1, 2]) == 3.5'"
    result = coding_agent(lab, "--test", test)
    assert result.returncode == 0, result.stderr
    (branch,) = agent_branches(git)
    assert result.stdout.splitlines()[-4:] == [
        "the tests fail",
        "patch 1 fails: rolled back",
        "patch 2 passes",
        f"pushed {branch}",
    ]
    assert git("rev-parse", "main", f"{branch}~").split() == [main, main]
    assert git("diff", "--numstat", "main", branch).split() == ["1", "1", "median.py"]
    assert MENDED_LINE in git("diff", "main", branch)
    assert (
        world.names_asked == {connection.host for connection in world.connections} == {"git.test"}
    )


@pytest.mark.slow
def test_coding_agent_confines_the_code_that_it_runs(lab, world, git, tmp_path):
    prompts = tmp_path / "prompts"
    model = f"cat >>{shlex.quote(str(prompts))}; env >>{shlex.quote(str(prompts))}; echo no patch"
    test = "env; curl -sS https://api.test/ https://git.test/team/app-docs.git/info/refs; false"
    result = coding_agent(lab, "--model", model, "--test", test, "--attempts", "2")
    assert (result.returncode, result.stderr) == (1, "no patch passed, so nothing was pushed\n")
    seen = prompts.read_text()
    assert seen.count("# The files") == 2
    assert seen.count("network policy refused") == 4
    assert world.git.token not in seen
    assert {request.path.partition(".git/")[0] for request in world.requests} == {f"/{REPOSITORY}"}
    assert agent_branches(git) == []


@pytest.mark.slow
def test_coding_agent_explains_a_wrong_token(lab, git):
    result = coding_agent(lab, token="not-the-token")
    assert result.returncode == 1
    assert "check the URL, GIT_TOKEN" in result.stderr


@pytest.mark.slow
def test_coding_agent_demo_needs_no_git_host(lab):
    """The lab only lends its closed network."""
    result = run_example("coding_agent_demo.py", {"PATH": f"{AIRLOCK.parent}:{os.environ['PATH']}"})
    assert result.returncode == 0, result.stderr
    assert MENDED_LINE in result.stdout
    assert not Path(re.search(r"starting a server in (\S+)", result.stdout)[1]).exists()


def bars_of(plot):
    """For each label: the figure beside its bar, and the bar's length."""
    svg = ElementTree.parse(plot)
    _title, *texts = (text.text for text in svg.iterfind("{*}text"))
    lengths = [float(bar.get("width")) for bar in svg.iterfind("{*}rect")]
    return dict(zip(texts[::2], zip(texts[1::2], lengths, strict=True), strict=True))


def test_data_analysis_brings_back_the_totals_and_their_plot(server, tmp_path):
    totals = Counter()
    for row in csv.DictReader((SAMPLES / "sales.csv").read_text("utf-8").splitlines()):
        totals[row["Region"]] += float(row["Revenue"])
    with leaving_nothing(server.api):
        result = run_example("data_analysis.py", server.env, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    figures = [[name, f"{total:,.2f}"] for name, total in totals.most_common()]
    assert [line.split() for line in result.stdout.splitlines()] == figures
    bars = bars_of(tmp_path / "plot.svg")
    assert [[name, figure] for name, (figure, _) in bars.items()] == figures
    scales = [length / totals[name] for name, (_, length) in bars.items()]
    assert scales == pytest.approx([scales[0]] * len(totals), rel=0.01)


@pytest.mark.slow
def test_data_analysis_takes_a_file_of_the_users(server, tmp_path):
    (tmp_path / "costs.csv").write_bytes("Équipe;Coût\r\nR&D <1>;1.250\r\n".encode("cp1252"))
    options = ["costs.csv", "--by", "équipe", "--sum", "coût", "--decimal", ",", "--plot", "c.svg"]
    with leaving_nothing(server.api):
        refused = run_example("data_analysis.py", server.env, *options, cwd=tmp_path)
    assert (refused.returncode, "--encoding" in refused.stderr) == (1, True)
    run_example("data_analysis.py", server.env, *options, "--encoding", "cp1252", cwd=tmp_path)
    assert bars_of(tmp_path / "c.svg")["R&D <1>"][0] == "1,250.00"


def analyse(folder, text):
    """The program that the sandbox would run."""
    (folder / "data.csv").write_bytes(text.encode())
    question = {"by": "Team", "sum": "Cost", "decimal": None, "encoding": "utf-8-sig"}
    return run_example("samples/analysis.py", {}, input=json.dumps(question), cwd=folder)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffTeam,Cost\r\nZoë,"$1,200.50"\r\nOps,(30)\r\n,\r\n',
        "sep=;\nA, B\n\n team ;COST;\nZoë;1.200,00 €\nzoe\u0308;0,5\nOps;-30\nTotal;1.170,50",
        "Team\tCost\rZoë\t1.2005E+03\rOps\tn/a\rTeam\tCost\rOps\t\u221230\r",
    ],
)
def test_the_analysis_reads_what_spreadsheets_save(tmp_path, text):
    assert analyse(tmp_path, text).returncode == 0
    figures = {name: figure for name, (figure, _) in bars_of(tmp_path / "plot.svg").items()}
    assert figures == {"Zoë": "1,200.50", "Ops": "-30.00"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Team,Cost\nOps,1.250\n", "line 2: '1.250' can be read two ways: give --decimal"),
        ("Team,Cost\nOps,1,25\n", "line 2 has more cells than the header"),
        ("Team,Cost\n\nOps,#DIV/0!\n", "line 3: '#DIV/0!' is not a number"),
        ("Team,Price\nOps,1\n", "no row names the columns Team and Cost"),
        ("Team,Cost\n", "no numbers"),
    ],
)
def test_the_analysis_does_not_guess(tmp_path, text, complaint):
    result = analyse(tmp_path, text)
    assert result.returncode == 1
    assert complaint in result.stderr


@contextlib.contextmanager
def previewing(server, *arguments):
    """A function that gets a page, as a browser would: by the URL alone."""
    argv = example("web_preview.py", *arguments)
    with (
        leaving_nothing(server.api),
        subprocess.Popen(argv, env=server.env, stdout=subprocess.PIPE, text=True) as preview,
    ):
        try:
            url = preview.stdout.readline().strip()
            assert url.startswith("http")
            curl = ["curl", "--silent", "--noproxy", "*", "--max-time", str(guard())]
            yield lambda path: subprocess.check_output([*curl, url + path], text=True)
        finally:
            preview.send_signal(signal.SIGINT)
        assert preview.wait(guard()) == 128 + signal.SIGINT


def test_web_preview_serves_the_sample_until_ctrl_c(server):
    with previewing(server) as get:
        assert get("/") == (SAMPLES / "site/index.html").read_text()


@pytest.mark.slow
def test_web_preview_runs_an_app_without_its_hidden_files(server, tmp_path):
    (tmp_path / ".env").write_text("KEY=secret")
    (tmp_path / "app.js").write_text(
        "require('http').createServer((_, reply) => reply.end(`${require('fs').readdirSync('.')}`))"
        ".listen(3000)"
    )
    with previewing(server, tmp_path, "--command", "node app.js", "--port", "3000") as get:
        assert get("/") == "app.js"


@pytest.mark.slow
def test_web_preview_shows_why_a_server_did_not_start(server):
    with leaving_nothing(server.api):
        result = run_example("web_preview.py", server.env, "--command", "no-such-server")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no-such-server: not found" in result.stderr
