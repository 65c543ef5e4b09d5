"""code-interpreter-v1, built by its one command and used through the published clients."""

import base64
import contextlib
import json
import queue
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from e2b_code_interpreter import NotFoundException, Sandbox, SandboxException, TimeoutException

from harness import interpreter
from harness.node import NODE, TESTS, node_environment
from harness.sdk import HOME_NETWORK, URL_VARIABLES, client_environment, client_variables
from support import guard
from support.lab import Lab
from support.relay import relay

pytestmark = pytest.mark.slow

AWKWARD = "a 'b' \"c\" $d `e` \\ é😀\n!f"
FROM_CREATE = {"FROM_CREATE": AWKWARD, "BOTH": "create"}
# For each language: printing a variable of the environment or "unset", and running for ever.
PRINT = {
    "python": 'import os; print(os.environ.get("%s", "unset"))',
    "javascript": 'console.log(process.env.%s ?? "unset")',
    "bash": "printenv %s || echo unset",
}
FOR_EVER = {
    "python": "print('begun')\nwhile True: pass",
    "javascript": "console.log('begun'); while (true) {}",
    "bash": "echo begun; sleep 3600; echo late",
}
KEEP = {"python": "kept = 7", "javascript": "let kept = 7", "bash": "kept=7"}
SHOW_KEPT = {"python": "print(kept)", "javascript": "console.log(kept)", "bash": "echo $kept"}


@pytest.fixture(scope="module")
def variables():
    """For clients, of a server that has the template."""
    with contextlib.ExitStack() as cleanup:
        lab = Lab(cleanup)
        interpreter.build(lab)

        def relayed(name):
            url = lab.server.env[name]
            port = cleanup.enter_context(relay(HOME_NETWORK, lab.network.fd, lambda: url))
            return urlsplit(url)._replace(netloc=f"127.0.0.1:{port}").geturl()

        yield client_variables(lab.server) | {name: relayed(name) for name in URL_VARIABLES}


@pytest.fixture(autouse=True)
def use_server(variables):
    with client_environment(variables):
        yield


def create(**options):
    return Sandbox.create(
        timeout=3600, allow_internet_access=False, request_timeout=guard(300), **options
    )


@pytest.fixture(scope="module")
def box(variables):
    with client_environment(variables), create(envs=FROM_CREATE) as made:
        yield made


@pytest.fixture
def new_context(box):
    yield box.create_code_context
    for context in box.list_code_contexts():
        if context.cwd != "/home/user":
            box.remove_code_context(context)


def run(box, code, **options):
    execution = box.run_code(code, timeout=guard(300), **options)
    assert not execution.error, execution.error.traceback
    return execution


def printed(box, code, **options):
    execution = run(box, code, **options)
    assert execution.logs.stderr == []
    return "".join(execution.logs.stdout)


def request(box, method, path, headers=None, **options):
    routing = {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": "49999"}
    headers = routing | (headers or {})
    return httpx.request(
        method, box._jupyter_url + path, headers=headers, timeout=guard(), **options
    )


def chart_of(box, code):
    (result,) = run(box, f"import matplotlib.pyplot as plt\n{code}\nplt.show()").results
    assert base64.b64decode(result.png, validate=True).startswith(b"\x89PNG\r\n")
    return result.chart


def test_python_keeps_its_state(box):
    first = run(box, "x = 20\r\nif x:\r\n    x += 1\r\n")
    second = run(box, "import asyncio\nawait asyncio.sleep(0)\nx * 2")
    assert (first.results, second.text) == ([], "42")
    assert second.execution_count == first.execution_count + 1
    assert run(box, "import os, getpass; f'{getpass.getuser()} {os.getcwd()}'").text == (
        "user /home/user"
    )
    assert run(box, "").results == []


def test_output_keeps_its_order_and_its_stream(box):
    code = (
        "import os, sys\nprint('a')\nos.system('echo b; echo e >&2')\n!echo c\nprint('d', end='')"
    )
    logs = run(box, code).logs
    assert ("".join(logs.stdout), logs.stderr) == ("a\nb\nc\nd", ["e\n"])
    assert printed(box, "print('\\u2028é' * 200_000)") == "\u2028é" * 200_000 + "\n"


def test_output_arrives_while_the_cell_runs(box):
    code = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.1)"
    run(box, code, on_stdout=lambda _: box.files.write("go", ""))


def test_an_error_has_its_traceback(box):
    execution = box.run_code("def f():\n    return 1 / 0\nprint('before')\nf()")
    error = execution.error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback and "\x1b" not in error.traceback
    assert execution.logs.stdout == ["before\n"]
    assert box.run_code("def (").error.name == "SyntaxError"
    assert box.run_code("input()").error.name == "StdinNotImplementedError"
    assert box.run_code("exit(3)").error.name == "SystemExit"
    assert run(box, "f.__name__").text == "f"


def test_rich_results(box):
    code = """
from IPython.display import HTML, JSON, Latex, Markdown, SVG
display(HTML("<b>a</b>"), Markdown("# b"), Latex("$c$"), SVG("<svg></svg>"), JSON({"d": 1}))
display({"application/x-own": "e"}, raw=True)
{"f": [1, None]}
"""
    html, markdown, latex, svg, data, own, main = run(box, code).results
    assert (html.html, markdown.markdown, latex.latex) == ("<b>a</b>", "# b", "$c$")
    assert (svg.svg, data.json, own.extra) == ("<svg/>", {"d": 1}, {"application/x-own": "e"})
    assert (main.json, main.is_main_result, html.is_main_result) == ({"f": [1, None]}, True, False)
    (cyclic,) = run(box, "a = []; a.append(a); a").results
    assert cyclic.formats() == ["text"]


def test_a_table(box):
    code = """
import pandas as pd
pd.DataFrame({"n": [1.5, None], "s": ["<a>", None], 3: pd.to_datetime(["2020-01-02", None])})
"""
    (table,) = run(box, code).results
    assert "<td>&lt;a&gt;</td>" in table.html
    assert table.data == {"n": [1.5, None], "s": ["<a>", None], "3": ["2020-01-02T00:00:00", None]}
    (large,) = run(box, "pd.DataFrame({'n': range(100_001)})").results
    assert large.formats() == ["text", "html"]


def test_lines_and_dots(box):
    code = "plt.plot([1, 2], [3, 4], label='up'); plt.axhline(3); plt.xlabel('Time (s)')"
    chart = chart_of(box, code + "; plt.title('T'); plt.yscale('log')")
    assert (chart.type, chart.title, chart.x_unit, chart.y_scale) == ("line", "T", "s", "log")
    assert [(it.label, it.points) for it in chart.elements] == [("up", [(1, 3), (2, 4)])]

    chart = chart_of(box, "plt.scatter(['a', 'b'], [3, 4])")
    assert (chart.type, chart.elements[0].points) == ("scatter", [("a", 3), ("b", 4)])

    series = "import pandas as pd; s = pd.Series([5, 6], pd.date_range('2020-01-01', periods=2))"
    for plot in ("s.plot()", "plt.plot(s)"):
        chart = chart_of(box, f"{series}; {plot}")
        assert (chart.x_scale, chart.elements[0].points[1]) == (
            "datetime",
            ("2020-01-02T00:00:00", 6),
        )


def test_bars_pies_and_boxes(box):
    code = """
_, (a, b, c, d, e) = plt.subplots(5)
a.bar(["x", "y"], [1, 2], label="g")
b.barh(["x", "y"], [1, 2], label="g")
c.pie([1, 3], labels=["p", "q"])
d.boxplot([[1, 2, 3, 4, 50], [1, 2, 3]], tick_labels=["k", "l"])
e.imshow([[1, 2]])
"""
    upright, lying, pie, boxes, image = chart_of(box, code).elements
    for bars in (upright, lying):
        assert [(it.label, it.group, it.value) for it in bars.elements] == [
            ("x", "g", 1),
            ("y", "g", 2),
        ]
    assert [(it.label, it.angle) for it in pie.elements] == [("p", 90), ("q", 270)]
    assert [list(it.values()) for it in boxes.to_dict()["elements"]] == [
        ["k", 1, 2, 3, 4, 4, [50]],
        ["l", 1, 1.5, 2, 2.5, 3, []],
    ]
    assert image.type == "unknown"


def test_javascript_and_typescript(box):
    assert run(box, "const n = await Promise.resolve(20)", language="js").results == []
    assert run(box, "n + require('path').basename('/a/b')", language="JavaScript").text == "20b"
    code = "for (let i = 0; i < 500; i++) console.log(i); console.error('e')\n"
    logs = run(box, code + "process.stdout.write('end')", language="js").logs
    assert ("".join(logs.stdout).split(), logs.stderr) == ([*map(str, range(500)), "end"], ["e\n"])
    assert box.run_code("let x = ;", language="js").error.name == "SyntaxError"
    error = box.run_code("throw new RangeError('far')", language="js").error
    assert (error.name, error.value) == ("RangeError", "far")
    run(box, "const twice = (n: number): number => n * 2", language="ts")
    assert run(box, "twice(21)", language="typescript").text == "42"


def test_bash(box):
    run(box, 'cd /tmp; n=5; PS1=other\nf() {\n\techo "hi!$n"\n}', language="bash")
    assert printed(box, "cat\nf; pwd; printf end", language="bash") == "hi!5\n/tmp\nend"
    failed = box.run_code("echo e >&2; (exit 3)", language="bash")
    assert (failed.logs.stderr, failed.error.value) == (["e\n"], "exit status 3")
    assert box.run_code("echo 'open", language="bash").error.value == "exit status 2"
    for code in ("exit 1", "set -e; false; echo late"):
        ended = box.run_code(code, language="bash")
        assert "exit status 1; the shell has exited" in ended.error.value
        assert printed(box, "echo $n$BOTH", language="bash") == "create\n"


def test_another_language_is_refused(box):
    with pytest.raises(SandboxException, match="no kernel for the language 'java'"):
        box.run_code("1", language="java")


@pytest.mark.parametrize("language", PRINT)
def test_variables_from_the_create_and_the_call(box, language):
    def value(name, **envs):
        return printed(box, PRINT[language] % name, language=language, envs=envs)[:-1]

    assert (value("FROM_CREATE"), value("E2B_SANDBOX_ID")) == (AWKWARD, box.sandbox_id)
    assert (value("BOTH", BOTH=AWKWARD), value("BOTH")) == (AWKWARD, "create")
    assert (value("CALL", CALL=""), value("CALL")) == ("", "unset")


class Leave(Exception):
    pass


def leave(_):
    raise Leave


@pytest.mark.parametrize("language", FOR_EVER)
def test_a_client_that_leaves_interrupts_its_cell(box, language):
    run(box, KEEP[language], language=language)
    with pytest.raises(Leave):
        box.run_code(FOR_EVER[language], language=language, on_stdout=leave, envs={"CALL": "1"})
    assert printed(box, SHOW_KEPT[language], language=language) == "7\n"
    with pytest.raises(TimeoutException):
        box.run_code(FOR_EVER[language], language=language, timeout=2)
    assert printed(box, PRINT[language] % "CALL", language=language) == "unset\n"


MISSES_AN_INTERRUPT = {
    "python": "import time\ntry: print(); time.sleep(3600)\nexcept BaseException: time.sleep(3600)",
    "bash": "(trap 'exit 0' INT; echo; while :; do sleep 1; done); sleep 3600",
}


@pytest.mark.parametrize("language", MISSES_AN_INTERRUPT)
def test_an_interrupt_that_is_missed_comes_again(box, language):
    run(box, KEEP[language], language=language)
    with pytest.raises(Leave):
        box.run_code(MISSES_AN_INTERRUPT[language], language=language, on_stdout=leave)
    assert printed(box, SHOW_KEPT[language], language=language) == "7\n"


def test_an_interrupt_ends_an_await(box):
    with pytest.raises(TimeoutException):
        box.run_code("import asyncio; kept = 9; await asyncio.sleep(3600)", timeout=2)
    assert printed(box, "print(kept)") == "9\n"


def test_a_kernel_that_dies_is_replaced(box, new_context):
    context = new_context(cwd="/tmp")
    for code, cause in {
        "import os; print('last'); os._exit(3)": "exited with status 3",
        "print('last'); hoard = []\nwhile True: hoard.append(b'x' * (1 << 26))": "memory runs out",
    }.items():
        died = box.run_code(code, context=context, timeout=guard(300))
        assert (died.error.name, died.logs.stdout) == ("KernelDied", ["last\n"])
        assert cause in died.error.value

    deaf = "import signal, time; signal.signal(2, signal.SIG_IGN); print(); time.sleep(3600)"
    with pytest.raises(Leave):
        box.run_code(deaf, context=context, on_stdout=leave)
    after = run(box, "'signal' in dir()", context=context)
    assert (after.text, after.execution_count) == ("False", 1)
    assert "state was lost" in after.logs.stderr[0]


def test_contexts(box, new_context):
    box.files.write("/tmp/work/random.py", "raise SystemExit")
    box.files.write("/tmp/work/own.py", "VALUE = 5")
    context = new_context(cwd="/tmp/work")
    assert (context.language, context.cwd) == ("python", "/tmp/work")
    assert context in box.list_code_contexts()
    assert run(box, "import own; only_here = own.VALUE; only_here", context=context).text == "5"
    assert box.run_code("only_here").error.name == "NameError"

    with ThreadPoolExecutor() as pool:
        lines = queue.SimpleQueue()
        busy = pool.submit(box.run_code, FOR_EVER["python"], context=context, on_stdout=lines.put)
        lines.get(timeout=guard())
        assert run(box, "1 + 1").text == "2"
        box.restart_code_context(context)
        assert busy.result().error.value == "the context was restarted"
    assert box.run_code("only_here", context=context).error.name == "NameError"

    box.remove_code_context(context)
    for call in (box.remove_code_context, box.restart_code_context):
        with pytest.raises(NotFoundException):
            call(context)
    with pytest.raises(SandboxException, match="not a folder"):
        new_context(cwd="/nowhere")


def test_concurrent_calls_get_their_own_output(box):
    def call(number):
        return printed(box, PRINT["python"] % "CALL", envs={"CALL": str(number)})

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(16))) == [f"{number}\n" for number in range(16)]


def test_limits(box):
    with pytest.raises(SandboxException, match=r"413.*more than"):
        box.run_code("#" * (17 << 20))
    flood = box.run_code("kept = 8\nwhile True: print('x' * 100_000)", timeout=guard(300))
    assert flood.error.name == "OutputLimitExceeded"
    assert printed(box, "print(kept)") == "8\n"


def test_running_code_takes_the_access_token(box):
    cell = {"code": "open('/tmp/ran', 'w')"}
    for headers in ({}, {"X-Access-Token": "wrong"}, {"Airlock-Environment": "QT1i"}):
        for path in ("/execute", "/%65xecute", "/contexts/%2e%2e/execute"):
            refused = request(box, "POST", path, headers, json=cell)
            assert (refused.status_code, "access token" in refused.text) == (403, True)
    assert not box.files.exists("/tmp/ran")
    assert request(box, "OPTIONS", "/execute").status_code == 204

    forged = base64.b64encode(b"BOTH=forged\0").decode()
    headers = {"X-Access-Token": box._envd_access_token, "Airlock-Environment": forged}
    lines = request(box, "POST", "/execute", headers, json={"code": PRINT["python"] % "BOTH"}).text
    assert [json.loads(line).get("text") for line in lines.splitlines()] == [None, "create\n", None]


def test_no_kernel_listens_where_the_relay_leads(box):
    run(box, "1", language="js")
    lines = box.commands.run("ss --listening --tcp --numeric --no-header").stdout.splitlines()
    addresses = {line.split()[3] for line in lines}
    assert {it for it in addresses if not it.startswith("127.0.0.2:")} == {"127.0.0.1:49999"}


def test_clones_differ():
    code = "import random, numpy; [random.random(), numpy.random.rand()]"
    with create() as one, create(network={"allow_public_traffic": False}) as other:
        numbers = [run(each, code).results[0].json for each in (one, other)]
        assert len({*numbers[0], *numbers[1]}) == 4
        code = "echo $RANDOM $RANDOM $RANDOM"
        assert printed(one, code, language="bash") != printed(other, code, language="bash")
        assert request(other, "GET", "/contexts").status_code == 403
        assert [it.language for it in other.list_code_contexts()] == ["python", "bash"]


def test_state_outlasts_a_pause_and_passes_to_a_snapshot():
    with create(envs={"BOTH": "source"}) as source:
        run(source, f"import os; kept = '{(mark := uuid.uuid4().hex)}'")
        source.pause()
        source.connect()
        assert run(source, "kept").text == mark
        snapshot = source.create_snapshot()
    with create(template=snapshot.snapshot_id, envs={"BOTH": "copy"}) as copy:
        code = "[kept, os.environ['BOTH'], os.environ['E2B_SANDBOX_ID']]"
        assert run(copy, code).results[0].json == [mark, "copy", copy.sandbox_id]
        assert request(copy, "POST", "/execute", json={"code": "1"}).status_code == 403


def test_the_server_comes_back_after_a_kill():
    with create() as box:
        box.commands.run("pkill -KILL -f 'airlock_interprete[r]$'")
        ready = "curl -s --retry 1000 --retry-delay 1 --retry-connrefused 127.0.0.1:49999/health"
        box.commands.run(ready, timeout=guard(300))
        assert run(box, "1 + 1").text == "2"
        assert box.commands.run("pgrep -cf 'kernels.pytho[n]'").stdout == "1\n"


def test_the_npm_package(variables, tmp_path):
    # After a refused call, the client's timer would keep the process alive.
    subprocess.run(
        [NODE, "--test-reporter=spec", "--test-force-exit", TESTS / "interpreter.js"],
        env=node_environment(variables | {"GUARD_SECONDS": str(guard(300))}, tmp_path),
        stdin=subprocess.DEVNULL,
        timeout=guard(900),
        check=True,
    )
