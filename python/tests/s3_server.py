"""An S3 server on 127.0.0.1, behind a proxy: MinIO if NESTBUF_MINIO names it, or else moto."""

import contextlib
import http.client
import importlib.util
import logging
import os
import socket
import subprocess
import tempfile
import threading
import time

from s3_proxy import Fault, Proxy

KEY, SECRET = "dummy", "dummy-secret"
HAS_OBSTORE = importlib.util.find_spec("obstore") is not None  # Python 3.10 goes without it.


@contextlib.contextmanager
def moto():
    """Gives the server's port."""
    from moto.moto_server.werkzeug_app import create_backend_app
    from moto.s3 import exceptions, models
    from werkzeug.serving import make_server

    def no_such_upload(uploads, name):
        raise exceptions.NoSuchUpload(upload_id=name)

    # That is what S3 says if an aborted upload is completed. moto would fail with status 500.
    models.MultipartDict.__missing__ = no_such_upload
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server.server_port
    finally:
        server.shutdown()


def is_ready(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


@contextlib.contextmanager
def minio(parent=None):
    """Gives the server's port. Its data is in a temporary folder in `parent`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir=parent) as home:
        settings = {
            "HOME": home,
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        arguments = ["server", "--quiet", "--address", f"127.0.0.1:{port}", f"{home}/data"]
        with subprocess.Popen([os.environ["NESTBUF_MINIO"], *arguments], env=settings) as server:
            try:
                while not is_ready(port):
                    assert server.poll() is None, "MinIO did not start"
                    time.sleep(0.05)
                yield port
            finally:
                server.kill()


def options_for(endpoint):
    return {
        "endpoint_url": endpoint,
        "key": KEY,
        "secret": SECRET,
        "client_kwargs": {"region_name": "us-east-1"},
    }


def isolate(monkeypatch, endpoint):
    """Leaves a client no other endpoint, credentials or proxy, in child processes too."""
    import fsspec.config

    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "FSSPEC_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "FSSPEC_CONFIG_DIR": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "s3", options_for(endpoint))
    monkeypatch.setitem(fsspec.config.conf, "s3a", options_for(endpoint))


class S3Server(Proxy):
    def __init__(self):
        self.is_minio = "NESTBUF_MINIO" in os.environ
        self._stack = contextlib.ExitStack()
        super().__init__(self._stack.enter_context(minio() if self.is_minio else moto()))
        self.options = options_for(self.url)

    def isolate(self, monkeypatch):
        isolate(monkeypatch, self.url)

    def reset(self):
        """Leaves one empty bucket, named "bucket"."""
        import s3fs

        self.denies = lambda request: False
        self.fault = lambda request: Fault.DENY if self.denies(request) else None
        # It stands for another machine, so it goes past the proxy.
        direct = options_for(f"http://127.0.0.1:{self.upstream_port}")
        self.client = s3fs.S3FileSystem(**direct, use_listings_cache=False)
        if self.is_minio:
            with contextlib.suppress(FileNotFoundError):
                self.client.clear_multipart_uploads("bucket")
                self.client.rm("bucket", recursive=True)
        else:
            from moto.s3.models import s3_backends

            s3_backends.reset()
        with contextlib.suppress(FileExistsError):
            self.client.call_s3("create_bucket", Bucket="bucket")
        self.requests.clear()

    def unfinished_uploads(self):
        return self.client.list_multipart_uploads("bucket")

    def stop(self):
        self.shutdown()
        self._stack.close()
