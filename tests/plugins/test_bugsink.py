import json

import pytest

from support.bugsink import bugsink

PROGRAM = """
    def upload(path, token):
        raise PermissionError(f"cannot upload {path} with {token}")
    def parse(path, token):
        raise ValueError(f"cannot parse {path} with {token}")
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except Exception as error:
        print(log.error(f"giving up on {sys.argv[2]}", exc=error))
    assert configure(CONFIG).flush(60)
"""


@pytest.fixture(scope="module")
def sentry(tmp_path_factory):
    with bugsink(tmp_path_factory.mktemp("bugsink")) as running:
        yield running


def test_an_early_error_is_whole_locally_and_redacted_on_a_real_server(app, sentry):
    app.send_to(sentry.dsn)
    runs = [
        ("upload", "/home/jane/taxes.pdf", "sk-live-0123456789abcdef"),
        ("upload", "/home/omar/notes.txt", "ghp_ZYXWVUTSRQ9876543210"),
        ("parse", "/home/jane/taxes.pdf", "sk-live-0123456789abcdef"),
    ]
    ids = [app.run(PROGRAM, *run).stdout.strip() for run in runs]
    stored = sentry.stored()
    for event_id, record, (verb, path, token) in zip(ids, app.records, runs, strict=True):
        assert (record["id"], record["message"]) == (event_id, f"giving up on {path}")
        assert record["exception"]["message"] == f"cannot {verb} {path} with {token}"
        event = stored[event_id][1]
        assert event["exception"]["values"][0]["stacktrace"]["frames"][-1]["function"] == verb
        assert not any(secret in json.dumps(event) for secret in (path, "/home", token))
    upload, upload_again, parse = (stored[event_id][0] for event_id in ids)
    assert upload == upload_again != parse


def test_every_shape_of_event_passes_strict_validation(app, sentry):
    app.send_to(sentry.dsn, max_repeats_per_minute=1)
    app.run("""
        telemetry = configure(CONFIG)
        log.info("a breadcrumb", n=Safe(1))
        log.critical("a message alone \\ud800", text=Safe("\\ud800"))
        exec("def foreign(): raise ExceptionGroup('g', [KeyError(1), OSError(2, 'x')])")
        for _ in range(2):
            with boundary("group"):
                foreign()
        assert telemetry.flush(60)
    """)
    sent = {record["id"] for record in app.records if "safe" in record}
    assert len(sent) == 3
    assert sent <= set(sentry.stored())
