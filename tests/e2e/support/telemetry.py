"""Reads a server's metrics, log and traces with the formats' own libraries."""

import base64
import http.server
import json
import threading

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from .waiting import wait_until


class Metrics:
    def __init__(self, response):
        assert response.status == 200, response.body
        families = text_string_to_metric_families(response.body.decode())
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the samples that have these labels."""
        named = (each for each in self.samples if each.name == f"airlock_{name}")
        return sum(each.value for each in named if labels.items() <= each.labels.items())


def log_records(server):
    """But for a line that is still being written."""
    return [json.loads(line) for line in server.log.split("\n")[:-1]]


def _with_base64_ids(fields):
    """OTLP's JSON is protobuf's, but for ids in hex."""
    for key in {"traceId", "spanId", "parentSpanId"} & fields.keys():
        fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
    return fields


class Collector(http.server.ThreadingHTTPServer):
    def __init__(self, address="127.0.0.1"):
        self.spans, self.status = [], 200
        super().__init__((address, 0), _Handler)
        self.url = f"http://{address}:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self):
        """The inherited one looks its own name up."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def close(self):
        self.shutdown()
        self.server_close()

    def trace(self, trace_id, *names):
        """Its spans by name, once those have come."""

        def spans():
            return {span.name: span for span in self.spans if span.trace_id.hex() == trace_id}

        wait_until(lambda: set(names) <= spans().keys(), f"the spans {names}")
        return spans()


def attributes_of(span):
    return {each.key: each.value.string_value or each.value.int_value for each in span.attributes}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/json")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fields = json.loads(body, object_hook=_with_base64_ids)
        for resource in json_format.ParseDict(fields, ExportTraceServiceRequest()).resource_spans:
            for scope in resource.scope_spans:
                self.server.spans += scope.spans
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
