"""A routine message has no `Event`. A fault on its short way must end as it would on the usual way."""

import pytest

BETWEEN_BATCHES = """
    from telemetry_core._local import journal

    telemetry = configure(CONFIG | {"plugins": {"jsonl": {"max_entries": 2, "flush_interval": 600}}})
    log.info("one")
    log.info("two")

    def fail_once(fault):
        def has_room(path):
            journal.has_room = real
            raise fault

        real, journal.has_room = journal.has_room, has_room
"""


@pytest.mark.parametrize("fault", ["RuntimeError", "ValueError", "MemoryError"])
def test_a_fault_at_the_start_of_a_batch_is_reported_and_doubles_nothing(app, fault):
    result = app.run(BETWEEN_BATCHES + f"    fail_once({fault}('refused'))\n    log.info('three')\n")
    assert app.messages.count("three") == 1
    assert f"sink 'jsonl' failed: {fault}: refused" in result.stderr


def test_a_batch_whose_start_was_interrupted_is_still_flushed(app):
    source = """
    fail_once(KeyboardInterrupt)
    try:
        log.info("three")
    except KeyboardInterrupt:
        print(telemetry.flush(), flush=True)
    os._exit(0)
    """
    assert app.run(BETWEEN_BATCHES + source).stdout == "True\n"
    assert app.messages == ["one", "two", "three"]


def test_a_message_needs_no_caller_and_no_working_directory(app):
    app.run("""
        import atexit

        configure(CONFIG | {"plugins": {"jsonl": {"flush_interval": 600}}})
        atexit.register(log.info, "without a caller")
        log.info("one")
        if sys.platform != "win32":
            os.mkdir("gone")
            os.chdir("gone")
            os.rmdir("../gone")
        log.info("two")
        os.chdir(CONFIG["directory"])
    """)
    assert app.messages == ["one", "two", "without a caller"]


def test_no_message_is_doubled_when_the_stack_is_nearly_full(app):
    result = app.run("""
        configure(CONFIG | {"plugins": {"jsonl": {"max_entries": 2, "flush_interval": 600}}})

        def log_with_room(room, number):
            depth, frame = 0, sys._getframe()
            while frame := frame.f_back:
                depth += 1
            sys.setrecursionlimit(depth + 4 + room)
            try:
                return log.info(f"step {room} {number}")
            except RecursionError:
                return None
            finally:
                sys.setrecursionlimit(1000)

        for room in range(25):
            for number in range(4):
                log.info("with room")
                for more in range(number):
                    if log_with_room(room, 10 * number + more):
                        print(f"step {room} {10 * number + more}")
    """)
    steps = [message for message in app.messages if message.startswith("step")]
    assert len(steps) == len(set(steps))
    assert set(steps) >= set(result.stdout.splitlines()) >= {"step 24 10"}
