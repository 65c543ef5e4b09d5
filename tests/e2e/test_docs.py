"""The docs' links lead somewhere, and their command lines fit `airlock --help`."""

import functools
import re
import shlex
import subprocess
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from support import AIRLOCK, ROOT, guard

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# Where `airlock` is the program, and not an argument such as the name of a Helm release.
BEFORE_PROGRAM = r"^|[$;&|(] ?|\b(?:sudo|xargs|do|then|ssh \S+)(?: -\S+)* |\w=\S* | -- |\.sh "
INVOCATION = re.compile(rf"(?:{BEFORE_PROGRAM})(?:\S*/)?airlock (?=([^;&|)#\n]*))", re.MULTILINE)
OPTION = re.compile(r"^  (?:(-\w), |    )(--[\w-]+)( \S+)?", re.MULTILINE)
SUBCOMMAND = re.compile(r"^  ([a-z][\w-]*) ", re.MULTILINE)
# The operands that come before the guest's own command line.
OWN_OPERANDS = {("run",): 0, ("exec",): 1}


@functools.cache
def tokens_of(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors_of(page):
    """As GitHub makes them."""
    tokens, anchors = tokens_of(page), set()
    for heading in (tokens[at + 1] for at, one in enumerate(tokens) if one.type == "heading_open"):
        text = "".join(part.content for part in heading.children)
        anchor = first = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{first}-{repeats}"
        anchors.add(anchor)
    return anchors


def is_broken(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    return not target.exists() or (parts.fragment and parts.fragment not in anchors_of(target))


@functools.cache
def help_of(*command):
    return subprocess.check_output([AIRLOCK, *command, "--help"], text=True, timeout=guard())


def fault_of(arguments):
    """What `airlock` would not know of these arguments. A bare command may lack its operands."""
    words, command = shlex.split(arguments), ()
    while words and "\nCommands:\n" in help_of(*command):
        word = words.pop(0)
        if word in ("COMMAND", "…", "--help", "--version"):
            return None
        if word not in SUBCOMMAND.findall(help_of(*command)):
            return f"no command {word}"
        command += (word,)
    takes_value = {
        name: bool(value) for *names, value in OPTION.findall(help_of(*command)) for name in names
    }
    operands = 0
    while words and words[0] != "--" and operands <= OWN_OPERANDS.get(command, operands):
        name, equals, _ = words.pop(0).strip("[]").partition("=")
        if not re.match(r"--?\w", name):
            operands += 1
        elif name not in takes_value:
            return f"no option {name}"
        elif takes_value[name] and not equals:
            del words[:1]
    return None


def faults_in(code):
    # A quoted text is one word, unless it is a command substitution.
    lines = re.sub(r"\\\n\s*", "", code)
    lines = re.sub(r"'[^'\n]*'|\"(?!\$\()[^\"\n]*\"", "TEXT", lines)
    return [
        f"airlock {arguments.strip()}: {fault}"
        for arguments in INVOCATION.findall(lines)
        if (fault := fault_of(re.sub("['\"]", "", arguments)))
    ]


@each_page
def test_links_and_anchors_resolve(page):
    links = [token.attrs.get("href") or token.attrs.get("src") for token in tokens_of(page)]
    assert [link for link in links if link and is_broken(page, link)] == []


@each_page
def test_command_lines_name_real_commands_and_options(page):
    codes = [
        token.content
        for token in tokens_of(page)
        if token.type == "code_inline" or token.info in ("sh", "bash", "console")
    ]
    assert [fault for code in codes for fault in faults_in(code)] == []


def test_the_readme_lists_every_page():
    links = {token.attrs.get("href", "").partition("#")[0] for token in tokens_of(PAGES[0])}
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= links


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("sudo -E build/airlock serv", "no command serv"),
        ("airlock ls | xargs -r airlock org users drop", "no command drop"),
        ('eval "$(airlock env --yaml)"', "no option --yaml"),
        ("airlock run --name 'a; b' \\\n    --gpus 1 -- ls", "no option --gpus"),
        ("$ airlock exec dev -z ls", "no option -z"),
    ],
)
def test_a_wrong_command_line_is_noticed(code, fault):
    assert [found.rpartition(": ")[2] for found in faults_in(code)] == [fault]
