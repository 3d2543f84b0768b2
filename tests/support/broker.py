"""A Redis server of the test's own."""

import subprocess
from contextlib import contextmanager

from . import wait_for
from .server import free_port, is_listening
from .tools import program


@contextmanager
def redis_url(directory):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as redis:
        try:
            wait_for(lambda: is_listening(port))
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            redis.kill()
