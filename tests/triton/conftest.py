import http.client
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

SERVE = Path(__file__).parents[2] / "examples" / "triton" / "serve.py"
MODEL = "/v2/models/strided"


def call(port, method, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def is_ready(port):
    try:
        return call(port, "GET", f"{MODEL}/ready")[0] == 200
    except OSError:
        return False


@pytest.fixture(scope="session")
def port(tmp_path_factory):
    """The port of a real server, which must also exit cleanly."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("triton") / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen([sys.executable, SERVE, str(port)], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 180
        while not is_ready(port):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield port
    finally:
        server.terminate()
        status = server.wait(60)
    assert status == 0, log.read_text()
    assert "Signal (11)" not in log.read_text()


@pytest.fixture
def infer(port):
    """The model's view of `data`. Raises RuntimeError with the server's message."""

    def infer(data, **view):
        tensor = {"name": "DATA", "datatype": "FP32", "shape": data.shape, "data": data.tolist()}
        request = {"inputs": [tensor], "parameters": {"view": json.dumps(view)}}
        status, body = call(port, "POST", f"{MODEL}/infer", json.dumps(request))
        answer = json.loads(body)
        if status != 200:
            raise RuntimeError(answer["error"])
        (output,) = answer["outputs"]
        return np.array(output["data"], np.float32).reshape(output["shape"])

    return infer
