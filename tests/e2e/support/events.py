"""Reading server-sent events."""

import base64
import json
import time


class Event(dict):
    """An event's JSON data, with its SSE name as `name` and its SSE id (or None) as `id`."""

    name = None
    id = None


class EventStream:
    """Yields each Event as it arrives. Closing it drops the connection."""

    def __init__(self, connection, response):
        self._connection = connection
        self._response = response
        self.patience = connection.timeout  # seconds, for each event
        self.status = response.status
        self.headers = response.headers

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._response.close()
        self._connection.close()

    def __iter__(self):
        return self

    def __next__(self):
        fields = {}
        # Keep-alives would stop the socket's own timeout from ever coming.
        deadline = time.monotonic() + self.patience
        while line := self._response.readline():
            assert time.monotonic() < deadline, "gave up waiting for an event"
            name, _, value = line.decode().rstrip("\r\n").partition(":")
            if name:
                assert name not in fields, f"an event repeats its {name} line"
                fields[name] = value.removeprefix(" ")
            elif fields and not line.strip():
                event = Event(json.loads(fields["data"]))
                event.name = fields["event"]
                assert event.name == (event.get("event_type") or event["type"])
                event.id = int(fields["id"]) if "id" in fields else None
                return event
        assert not fields, f"the stream ended inside an event: {fields}"
        raise StopIteration

    def until(self, event_type):
        """The events up to and including the next one of this type."""
        events = []
        for event in self:
            events.append(event)
            if event.name == event_type:
                return events
        raise AssertionError(f"the stream ended without {event_type}: {events[-5:]}")

    def until_output(self, wanted):
        """Reads until standard output, from here on, holds `wanted`. Returns that output."""
        output = b""
        while wanted not in output:
            output += output_of(self.until("stdout"))
        return output

    def rest(self):
        """All remaining events. Closes the stream."""
        with self:
            return list(self)


def output_of(events, name="stdout"):
    chunks = (event["data_base64"] for event in events if event["type"] == name)
    return b"".join(base64.b64decode(chunk, validate=True) for chunk in chunks)
