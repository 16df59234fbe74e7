import signal

import pytest
from s3_server import S3Server

# A shell starts a background job with Ctrl-C ignored, and child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def s3_server():
    server = S3Server()
    yield server
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An S3 server of the tests' own, with an empty `s3://bucket`."""
    s3_server.isolate(monkeypatch)
    s3_server.reset()
    return s3_server
