"""Jupyter's messages as the events that clients read, one JSON object a line. No I/O."""

import ast
import json
import re
import time
import warnings
from typing import Any

Event = dict[str, Any]

DATA_TYPE = "application/vnd.airlock.data+json"
CHART_TYPE = "application/vnd.airlock.chart+json"
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    DATA_TYPE: "data",
    CHART_TYPE: "chart",
}
BASE64_FIELDS = ("png", "jpeg", "pdf")
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def output(stream: str, text: str) -> Event:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


def error(name: str, value: str, traceback: str = "") -> Event:
    traceback = traceback or f"{name}: {value}"
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def _unquoted(text: str) -> str:
    """A cell whose value is a string gives that string, where a prompt would show its literal."""
    if not text.startswith(("'", '"')) or text[-1] != text[0]:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text
    return value if isinstance(value, str) else text


def _result(bundle: dict[str, Any], is_main: bool) -> Event:
    event: Event = {"type": "result", "is_main_result": is_main}
    event |= {FIELDS[kind]: value for kind, value in bundle.items() if kind in FIELDS}
    if extra := {kind: value for kind, value in bundle.items() if kind not in FIELDS}:
        event["extra"] = extra
    for field in BASE64_FIELDS:
        if isinstance(event.get(field), str):
            event[field] = event[field].replace("\n", "")
    if isinstance(event.get("text"), str):
        text = COLOUR.sub("", event["text"])
        event["text"] = _unquoted(text) if is_main else text
    return event


def from_message(kind: str, content: dict[str, Any]) -> Event | None:
    """None for a message that clients have no use for."""
    if kind == "stream" and content.get("name") in ("stdout", "stderr") and content.get("text"):
        return output(content["name"], str(content["text"]))
    if kind in ("execute_result", "display_data", "update_display_data"):
        bundle = content.get("data")
        is_main = kind == "execute_result"
        return _result(bundle, is_main) if bundle and isinstance(bundle, dict) else None
    if kind == "error":
        traceback = COLOUR.sub("", "\n".join(map(str, content.get("traceback") or ())))
        name, value = str(content.get("ename") or "Error"), str(content.get("evalue", ""))
        # Deno gives code that it cannot parse the whole message for a name.
        return error("SyntaxError" if name == value and "\n" in name else name, value, traceback)
    return None


def encode(event: Event) -> bytes:
    """
    In ASCII: the JavaScript client decodes each chunk by itself, and the Python one also ends a
    line at U+2028.
    """
    try:
        text = json.dumps(event, allow_nan=False)
    except ValueError:
        # JavaScript's parser knows no NaN.
        text = json.dumps(json.loads(json.dumps(event), parse_constant=lambda _: None))
    return text.encode() + b"\n"
