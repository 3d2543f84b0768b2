"""Kills and several writers, where appends are not atomic and open files cannot be deleted."""

import json

from support.app import finish

HOLD_THE_LOCK = """
    from telemetry_core._system.files import try_lock
    file = open(sys.argv[1], "r+b")
    print(try_lock(file.fileno()), flush=True)
    input()
"""


def test_lines_come_back_once_after_terminate_process(app):
    app.config["plugins"] = {"jsonl": {"flush_interval": 600}}
    source = """
        configure(CONFIG)
        log.error("an error")
        for n in range(3): log.info(f"line {n}")
        os.kill(os.getpid(), 9)
    """
    app.run(source, status=9)
    assert app.messages == ["an error"]
    app.run("configure(CONFIG)")
    assert app.messages == ["an error", "line 0", "line 1", "line 2"]
    assert list(app.directory.glob("journals/*")) == []


def test_a_living_process_keeps_its_journal(app):
    app.config["plugins"] = {"jsonl": {"flush_interval": 600}}
    living = app.start('configure(CONFIG); log.info("waits"); print("ready", flush=True); input()')
    assert living.stdout.readline() == "ready\n"
    app.run('configure(CONFIG); log.error("other")', name="other.py")
    assert app.messages == ["other"]
    print(file=living.stdin, flush=True)
    finish(living)
    assert app.messages == ["other", "waits"]


def test_one_journal_serves_every_batch(app):
    source = """
        configure(CONFIG)
        for _ in range(3):
            log.info("begins a batch"); log.error("ends it")
            print(*os.listdir("state/journals"))
    """
    assert len(set(app.run(source).stdout.split())) == 1


def test_four_writers_lose_nothing_across_rolls(app):
    app.config["plugins"] = {"jsonl": {"retention": {"max_file_megabytes": 0.25}}}
    source = """
        configure(CONFIG)
        def work(thread):
            for n in range(75):
                log.info("line", key=f"{sys.argv[1]} {thread} {n}")
                log.error("error", key=f"{sys.argv[1]} {thread} {n}")
        print("ready", flush=True); input()
        for thread in range(2): threading.Thread(target=work, args=[thread]).start()
    """
    app.run_together(source, 4)
    found = [(record["message"], record["fields"]["key"]) for record in app.records]
    assert len(found) == len(set(found)) == 4 * 2 * 75 * 2
    assert len(list(app.directory.glob("logs/*"))) > 1


def test_writers_that_do_not_wait_for_the_lock_lose_nothing(app):
    source = """
        from telemetry_plugins.jsonl.appender import Appender
        appender = Appender(os.path.join(CONFIG["directory"], "logs"), patience=0)
        print("ready", flush=True); input()
        for n in range(300): appender.append("2026-01-01", f'"{sys.argv[1]} {n}"\\n'.encode())
    """
    app.run_together(source, 3)
    assert sorted(app.records) == sorted(f"{writer} {n}" for writer in range(3) for n in range(300))


def test_the_log_goes_on_in_the_next_file_while_the_holder_of_the_lock_is_stuck(app):
    early = app.start("""
        configure(CONFIG)
        log.error("first"); print("ready", flush=True); input(); log.error("third")
    """)
    assert early.stdout.readline() == "ready\n"
    (first,) = app.directory.glob("logs/*")
    holder = app.start(HOLD_THE_LOCK, first, name="holder.py")
    assert holder.stdout.readline() == "True\n"
    assert app.run('configure(CONFIG); log.error("second")', name="other.py").stderr == ""
    for process in (holder, early):
        print(file=process.stdin, flush=True)
        finish(process)
    assert json.loads(first.read_bytes())["message"] == "first"
    assert app.messages == ["first", "second", "third"]


def test_a_file_system_without_locks_still_gets_its_log(app):
    source = """
        import errno, msvcrt
        def refuse(*args): raise OSError(errno.EINVAL, "Invalid argument")
        msvcrt.locking = refuse
        configure(CONFIG)
        log.error("first"); log.error("second")
    """
    assert app.run(source).stderr == ""
    assert (app.messages, len(list(app.directory.glob("logs/*")))) == (["first", "second"], 1)
