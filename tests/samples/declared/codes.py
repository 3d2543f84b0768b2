"""Exceptions of the app, whose attributes have the names of well-known codes."""

import errno
import subprocess
import urllib.error


class Declined(Exception):
    def __init__(self, code):
        super().__init__(f"card declined with code {code}")
        self.returncode = self.code = code


class Refused(OSError):
    def __init__(self, code):
        super().__init__(f"card refused with code {code}")
        self.errno = self.winerror = code


class Unreachable(urllib.error.URLError):
    def __init__(self, room):
        super().__init__("no answer")
        self.code = 400 + room


class JobFailed(subprocess.CalledProcessError):
    def __str__(self):
        return f"the job failed for {self.cmd} patients"


def declined(code):
    raise Declined(code)


def refused(code):
    raise Refused(code)


def unreachable(room):
    raise Unreachable(room + 1)


def two_arguments(age):
    raise OSError(age, "is too young")


def disk_is_full():
    raise OSError(errno.ENOSPC, "no room for the export")


def job_failed(count):
    raise JobFailed(3, count)


OF_THE_APP = [declined, refused, unreachable]
