"""A call with requests whose connection is refused."""

import socket

import requests


def fail():
    with socket.socket() as reserved:  # it is bound and never listens
        reserved.bind(("127.0.0.1", 0))
        requests.post("http://{}:{}/reminders".format(*reserved.getsockname()), json={"reader": "jane"})
