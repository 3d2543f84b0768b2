"""A throwaway PostgreSQL server on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from . import wait_for
from .server import free_port
from .tools import unavailable


class Postgres:
    """The superuser needs no password."""

    host, user, database = "127.0.0.1", "postgres", "postgres"

    def __init__(self, port):
        self.port = port
        self.url = f"postgresql://{self.user}@{self.host}:{port}/{self.database}"


@contextlib.contextmanager
def postgres():
    programs, server = _programs(), Postgres(free_port())
    # Not under pytest's directory, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="postgres-") as directory:
        options = {"cwd": directory, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(directory, "nobody")
            options |= {"user": "nobody", "extra_groups": []}
        create = [programs / "initdb", "-D", "data", "-U", server.user, "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
        address = ["-h", server.host, "-p", str(server.port)]
        log = Path(directory, "server.log")
        with log.open("w") as output:
            command = [programs / "postgres", "-D", "data", "-F", "-k", "", *address]
            process = subprocess.Popen(command, stdout=output, stderr=output, **options)

        def is_ready():
            assert process.poll() is None, log.read_text()
            ask = [programs / "pg_isready", "-q", "-U", server.user, *address]
            return subprocess.run(ask, **options).returncode == 0

        try:
            wait_for(is_ready, 60)
            yield server
        finally:
            process.send_signal(signal.SIGINT)  # SIGTERM would wait for clients to leave
            process.wait()


def _programs():
    """Debian keeps the server's programs off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        unavailable("install postgresql")
    return Path(found).resolve().parent
