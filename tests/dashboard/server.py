"""A running `tunefleet dashboard`, and requests to it."""

import http.client
import json
import signal
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from harness import TUNEFLEET, Background, assert_no_sanitizer_report, wait_until


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Dashboard:
    def __init__(self, process):
        self.process = process
        wait_until(lambda: process.poll() is not None or process.output.endswith("}\n"))
        assert process.poll() is None, process.log
        self.url = json.loads(process.output)["url"]
        self.port = urlsplit(self.url).port

    def request(self, path, method="GET", headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def fetch(self, route, **parameters):
        reply = self.request(f"/api/v1/{route}?{urlencode(parameters)}")
        assert reply.status == 200, f"{route} {parameters}: {reply.status} {reply.body}"
        return reply

    def get(self, route, **parameters):
        return self.fetch(route, **parameters).json

    def items(self, route, **parameters):
        return self.get(route, **{"limit": 1000, **parameters})["items"]


@contextmanager
def serve(*flags, env=None):
    command = [TUNEFLEET, "dashboard", "--json", "--listen", "127.0.0.1:0", *flags]
    with tempfile.TemporaryDirectory() as folder:
        process = Background(command, Path(folder, "dashboard"), env=env)
        try:
            yield Dashboard(process)
        finally:
            process.send_signal(signal.SIGINT)
            status = process.wait(120)
        assert_no_sanitizer_report(process.log)
        assert status == 0, process.log
