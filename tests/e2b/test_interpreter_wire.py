"""The code interpreter's parsing and encoding, against the published client's. No VM is needed."""

import base64
import json

import pytest
from e2b_code_interpreter.models import Execution, parse_output
from hypothesis import given, settings
from hypothesis import strategies as some

from airlock_interpreter import events
from airlock_interpreter.errors import Refusal
from airlock_interpreter.inputs import parse_cell, parse_context, parse_environment


def as_the_client_sees(kind, **content):
    line = events.encode(events.from_message(kind, content))
    assert line.isascii() and len(line.splitlines()) == 1
    execution = Execution()
    parse_output(execution, line.decode())
    return execution


def test_a_result_has_each_form_in_its_field():
    bundle = {"text/plain": "\x1b[33mé\u2028\x1b[39m", "image/png": "QUJD\n", "x/own": 1}
    bundle[events.DATA_TYPE] = {"n": [float("nan"), 1]}
    (result,) = as_the_client_sees("display_data", data=bundle).results
    assert (result.text, result.png, result.extra) == ("é\u2028", "QUJD", {"x/own": 1})
    assert (result.data, result.is_main_result) == ({"n": [None, 1]}, False)


@pytest.mark.parametrize(
    ("shown", "text"),
    [(repr("a'\"\n"), "a'\"\n"), ('"b"', "b"), ("'a', 'b'", "'a', 'b'"), ("'", "'"), ("", "")],
)
def test_a_string_comes_without_its_quotes(shown, text):
    assert as_the_client_sees("execute_result", data={"text/plain": shown}).text == text


def test_an_error_has_a_traceback_without_colours():
    content = {"ename": "E", "evalue": "v", "traceback": ["\x1b[0;31ma", "b\x1b[0m"]}
    error = as_the_client_sees("error", **content).error
    assert (error.name, error.value, error.traceback) == ("E", "v", "a\nb")


def test_a_cell_as_people_write_it():
    fields = {"code": "\ufeffa\r\nb", "language": " JS", "context_id": None, "env_vars": None}
    cell = parse_cell(json.dumps(fields).encode("utf-8-sig"))
    assert (cell.code, cell.language.name, cell.variables) == ("a\nb", "javascript", {})
    assert parse_context(b"")[0].name == "python"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"code": None}, "code must be a string"),
        ({"code": "\ud800"}, "surrogate"),
        ({"language": "r"}, "no kernel for the language 'r'"),
        ({"language": "js", "context_id": "a"}, "not both"),
        ({"env_vars": []}, "must be an object"),
        ({"env_vars": {"A": 1}}, "must be a string"),
        ({"env_vars": {"A=": ""}}, "holds '='"),
        ({"env_vars": {"A": "\0"}}, "holds NUL"),
        ({"env_vars": {"A": "a" * 65536}}, "at most"),
    ],
)
def test_a_bad_cell_is_refused_with_its_cause(fields, cause):
    with pytest.raises(Refusal, match=cause):
        parse_cell(json.dumps({"code": ""} | fields).encode())


def test_the_later_variable_holds():
    header = base64.b64encode("A=1\0B=é=\n\0A=\0".encode()).decode()
    assert parse_environment(header) == {"A": "", "B": "é=\n"}


NAMES = some.sampled_from(["code", "language", "context_id", "env_vars", "cwd"])
TEXTS = some.sampled_from(["", "js", "a=", "\0", "é", "\udc80"])
LEAVES = some.none() | some.integers() | TEXTS
VALUES = LEAVES | some.lists(LEAVES, max_size=1) | some.dictionaries(TEXTS, LEAVES)


@settings(max_examples=100, deadline=None, database=None, derandomize=True)
@given(some.binary() | some.dictionaries(NAMES, VALUES).map(lambda it: json.dumps(it).encode()))
def test_any_input_is_read_or_refused(body):
    for parse in (parse_cell, parse_context, lambda it: parse_environment(it.decode("latin-1"))):
        try:
            parse(body)
        except Refusal as refusal:
            assert refusal.status == 400
