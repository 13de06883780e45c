"""A real S3 server of our own, SeaweedFS, on loopback."""

import os
import shutil
import socket
import subprocess
import uuid
from contextlib import ExitStack, suppress

import httpx
import obstore.store
from obstore.exceptions import BaseError

from tests.support import wait_for

KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "bucket-secret"}
_PORTS = [f"{part}.port{g}" for part in ("master", "volume", "filer", "s3") for g in ("", ".grpc")]


def find_weed():
    return shutil.which("weed")


class S3:
    def __init__(self, directory):
        with ExitStack() as held:  # All at once, so that no two are the same.
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
            ports = {
                name: each.getsockname()[1] for name, each in zip(_PORTS, sockets, strict=True)
            }
        self.port = ports["s3.port"]
        # With these a client looks for credentials nowhere else.
        self.variables = KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}"}
        command = [find_weed(), "server", "-ip=127.0.0.1", f"-dir={directory}", "-s3"]
        command += [
            "-s3.port.iceberg=0",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256",
        ]
        command += [f"-{part}.localSocket={directory}/{part}.sock" for part in ("filer", "s3")]
        command += [f"-{name}={port}" for name, port in ports.items()]
        with (directory / "weed.log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=directory, env=os.environ | KEYS, stdout=log, stderr=log
            )
        self.client = obstore.store.S3Store(
            "models",
            endpoint=self.variables["AWS_ENDPOINT_URL"],
            access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
            secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

        def ready():
            assert self.process.poll() is None, (directory / "weed.log").read_text()
            with suppress(httpx.TransportError, BaseError, OSError):
                # To SeaweedFS a bucket is a folder under /buckets.
                httpx.post(
                    f"http://127.0.0.1:{ports['filer.port']}/buckets/models/", trust_env=False
                )
                return self.client.put("ready", b"x" * 4096)
            return False

        try:
            wait_for(ready, 90)
        except BaseException:
            self.stop()
            raise

    def new_store(self):
        """The URL of a prefix that holds nothing yet."""
        return f"s3://models/{uuid.uuid4().hex[:8]}"

    def stop(self):
        self.process.kill()
        self.process.wait()
