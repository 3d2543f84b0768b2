"""`remote = "ask"`, with the answer given by another process."""

from support.app import finish

START = "consent = configure(CONFIG).consent\n"


def test_a_no_deletes_what_waits_and_a_yes_sends_only_what_follows(app, server):
    app.send_to(server.dsn, remote="ask", max_repeats_per_minute=2)
    running = app.start(
        """
        consent = configure(CONFIG).consent
        for _ in range(5): log.error("before")
        print(consent.ask(), flush=True); input()
        log.error("after")
        """,
        name="running.py",
    )
    assert running.stdout.readline() == "undecided\n"
    denying = app.run(START + "print(sum(event.folded or 1 for event in consent.waiting()))\nconsent.deny()")
    assert (denying.stdout, app.outbox) == ("5\n", [])
    app.run(START + 'assert consent.state == "denied"\nconsent.grant()')
    assert server.requests == []
    print(file=running.stdin, flush=True)
    assert finish(running).stderr == ""
    assert [event["logentry"]["formatted"] for event in server.events] == ["after"]


def test_do_not_track_outranks_a_yes(app, server):
    app.send_to(server.dsn, remote="ask")
    app.run(START + 'log.error("agreed")\nconsent.grant()')
    app.run(START + 'log.error("not tracked")', env={"DO_NOT_TRACK": "1"})
    assert [event["logentry"]["formatted"] for event in server.events] == ["agreed"]
    assert (app.messages, app.outbox) == (["agreed", "not tracked"], [])
