"""A user with no home directory, or one that cannot be written."""

import os

import pytest

HOMELESS = """
    import pwd
    from telemetry_core._config import loading
    loading._SYSTEM_TEMPORARY_FOLDERS = ()
    pwd.getpwuid = {}.__getitem__
    configure(CONFIG)
    configure(CONFIG)
    print(log.error("it broke"))
"""


@pytest.fixture
def stand_in(app, server):
    app.send_to(server.dsn)
    del app.config["directory"], app.env["XDG_STATE_HOME"]
    app.env.pop("HOME", None)
    (temporary := app.root / "tmp").mkdir()
    temporary.chmod(0o1777)
    app.env["TMPDIR"] = str(temporary)
    return temporary / f"telemetry-core-{os.geteuid()}"


@pytest.mark.parametrize("home", ["unset", "unwritable", "in the setting"])
def test_the_log_goes_to_a_private_temporary_directory_that_commands_find(app, server, stand_in, home):
    if home == "in the setting":
        app.config["directory"] = "~/state"
    env = {"HOME": str(app.write("a file", "") / "home")} if home == "unwritable" else {}
    done = app.run(HOMELESS, env=env)
    (notice,) = done.stderr.splitlines()
    assert str(stand_in / "app") in notice
    assert len(server.events) == 1
    assert stand_in.stat().st_mode & 0o777 == 0o700 and not (app.root / "~").exists()
    for own_home in app.root / "home", app.root / "main.py":
        shown = app.cli("show", done.stdout.strip(), "--app", "app", env={"HOME": str(own_home)})
        assert "it broke" in shown.stdout and shown.stderr == ""


def test_a_home_that_holds_only_a_journal_does_not_hide_the_log(app, stand_in):
    event_id = app.run(HOMELESS).stdout.strip()
    app.config["plugins"]["jsonl"] = {"flush_interval": 600}
    home = {"HOME": str(app.root / "home")}
    running = app.start('configure(CONFIG); log.info("buffered"); print(flush=True); input()', env=home)
    running.stdout.readline()
    assert list(app.root.glob("home/**/journals/*")) and not list(app.root.glob("home/**/logs/*"))
    assert "it broke" in app.cli("show", event_id, "--app", "app", env=home).stdout


@pytest.mark.parametrize("fault", ["a link", "open to others", "another user's", "replaceable"])
def test_with_no_safe_place_nothing_is_stored_and_errors_are_still_sent(app, server, stand_in, fault):
    if fault == "a link":
        (app.root / "target").mkdir(mode=0o700)
        stand_in.symlink_to(app.root / "target")
    else:
        stand_in.mkdir(mode=0o700)
    if fault == "open to others":
        stand_in.chmod(0o755)
    if fault == "replaceable":
        stand_in.parent.chmod(0o777)
    if fault == "another user's":
        if os.geteuid():
            pytest.skip("only root can give a directory away")
        os.chown(stand_in, 65534, 65534)
    done = app.run(HOMELESS)
    assert done.stderr.count("no home directory") == 1 and "wait in memory" in done.stderr
    assert len(server.events) == 1
    assert list(stand_in.iterdir()) == []
