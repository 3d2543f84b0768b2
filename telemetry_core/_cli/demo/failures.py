"""The demo's app: ordinary code that fails on private data. Nothing in it is annotated but one field."""

import json
from pathlib import Path

from ... import Safe, boundary, log

HOME = "/home/example-user"
TOKEN = "sk-live-4f9a1c77e2b05d38"
EMAIL = "customer@example.com"
PRIVATE = (HOME, TOKEN, EMAIL)


class UploadError(Exception):
    pass


def read_report(path: str) -> str:
    return Path(path).read_text()


def upload(path: str, token: str) -> None:
    try:
        read_report(path)
    except OSError as error:
        raise UploadError(f"cannot upload {path} with token {token}") from error


def render_sidebar(profile: str) -> int:
    return int(json.loads(profile)["contact"])


def fail() -> None:
    log.info(f"syncing the reports of {EMAIL}")
    try:
        upload(f"{HOME}/taxes/2026.pdf", TOKEN)
    except UploadError as error:
        log.error("upload failed", exc=error, account=EMAIL, attempt=Safe(2))
    with boundary("sidebar"):
        render_sidebar(json.dumps({"contact": EMAIL}))
