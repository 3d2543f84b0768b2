"""Descriptors, logs and journals that the host or a cleaner takes from under us."""

import signal

import pytest

HOST_FILES = """
    files = [open(f"host-{n}", "w") for n in range(8)]
    log.info("as a daemon", user="jane")
    log.error("job failed", user="jane")
    log.info("last")
    [file.write("the host's") for file in files]  # flushed only as the interpreter ends
"""


@pytest.mark.parametrize("forks", [False, True])
def test_a_daemons_own_descriptors_are_left_alone(app, forks):
    app.run(
        f"""
    import daemon
    configure(CONFIG)
    log.error("opens the log"), log.info("opens the journal")
    streams = dict(stdout=sys.stdout, stderr=sys.stderr)
    daemon.DaemonContext(detach_process={forks}, working_directory=".", **streams).open()
    """
        + HOST_FILES
    )  # which returns once the daemon too has closed its stdout
    assert [file.read_text() for file in app.root.glob("host-*")] == ["the host's"] * 8
    assert app.messages == ["opens the log", "opens the journal", "as a daemon", "job failed", "last"]


@pytest.mark.parametrize("harm", ["os.unlink(name)", "os.truncate(name, 0)"])
def test_a_journal_that_is_deleted_or_cut_short_is_made_again(app, harm):
    source = f"""
        import glob
        telemetry = configure(CONFIG | {{"plugins": {{"jsonl": {{"flush_interval": 1000}}}}}})
        def harm():
            for name in glob.glob("state/journals/*"): {harm}
        log.info("buffered")
        harm()
        telemetry.flush()
        log.info("flushed"), telemetry.flush()
        harm()
        log.info("last words")
        os.kill(os.getpid(), signal.SIGKILL)
    """
    app.run(source, status=-signal.SIGKILL)
    app.run("configure(CONFIG)")
    assert app.messages == ["buffered", "flushed", "last words"]


def test_after_the_log_is_renamed_lines_go_to_a_new_file(app):
    app.run("""
        import glob
        configure(CONFIG)
        log.error("before")
        os.rename(*glob.glob("state/logs/*"), "rotated")
        log.error("after")
    """)
    assert app.messages == ["after"]
    assert (app.root / "rotated").read_text().count("\n") == 1


def test_a_jump_of_the_clock_does_not_age_this_runs_files(app):
    app.run("""
        import telemetry_core._capture.event
        configure(CONFIG)
        log.error("today")
        time.time = lambda now=time.time: now() + 400 * 86_400
        telemetry_core._capture.event.time_ns = lambda: int(time.time() * 1e9)
        log.error("next year")
    """)
    assert app.messages == ["today", "next year"]
    assert len(list(app.directory.glob("logs/*"))) == 2


def test_one_event_that_is_larger_than_the_whole_allowance_takes_no_line_with_it(app):
    app.config["plugins"] = {"jsonl": {"retention": {"max_megabytes": 1}}}
    app.run(
        "configure(CONFIG); log.error('earlier'); log.error('large', a='x' * 999_999); log.error('later')"
    )
    assert app.messages == ["earlier", "large", "later"]
