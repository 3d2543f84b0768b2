import re
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from support import ROOT
from telemetry_core import configure, log
from telemetry_core._config.loading import load_config
from telemetry_core._config.program import Program
from telemetry_core._config.schema import Settings
from telemetry_core.errors import InvalidOptions
from telemetry_plugins import logging_bridge
from telemetry_plugins.jsonl import Options

PROGRAM = Program("prog", "prog")


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.toml")), ids=lambda path: path.name)
def test_example_files_load(path, monkeypatch):
    monkeypatch.setenv("MYAPP_DSN", "http://key@127.0.0.1:9/1")
    with configure(path) as telemetry:
        assert telemetry.config.app == "myapp"
        assert telemetry.remote_sinks == list(telemetry.config.enable)


def test_the_full_example_shows_every_key_with_its_real_default():
    text = (ROOT / "telemetry_core/_cli/template.toml").read_text()
    shown = tomllib.loads(re.sub(r"^# (?=\w+ = )", "", text, flags=re.MULTILINE))
    assert set(shown) == set(Settings.__struct_fields__)
    defaults = {
        key: value
        for key, value in shown.items()
        if key not in ("version", "directory", "user_field", "tags")
    }
    with configure(defaults) as telemetry:
        stated = telemetry.config
    plain = load_config({"app": "myapp", "packages": ["myapp"]}, PROGRAM)
    assert replace(stated, plugins={}, session_id=plain.session_id, program=PROGRAM) == plain
    assert stated.options("jsonl", Options) == Options()
    assert stated.options("logging", logging_bridge.Options) == logging_bridge.Options(
        id_attribute="event_id"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('levle = "info"', "unknown key 'levle'. Did you mean 'level'?"),
        ("[plugins.jsonl]\nremote = false", "write it above the first [table]"),
        ("[outbox]\nenable = []", "write it above the first [table]"),
        ('level = "INFO"', "wrong value for 'level'. Did you mean 'info'?"),
        ('level = "warn"', "wrong value for 'level'. Did you mean 'warning'?"),
        ('remote = "false"', "'remote' must be true, false or \"ask\""),
        ('packages = "myapp"', "'packages' must be a list, not str"),
        ("version = 1.4", "'version' must be a string, not float"),
        ("max_repeats_per_minute = -1", "'max_repeats_per_minute' must be >= 0"),
        ('app = "../x"', "'app' must be a name without slashes"),
        ('level = "critical"', "'remote_level' is below 'level'"),
        ('enable = ["sentri"]', "unknown plugin 'sentri'. Did you mean 'sentry'?"),
        ('enable = ["sentry"]\ndisable = ["sentry"]', "in both 'enable' and 'disable'"),
        ("[plugins.jsonll]", "unknown plugin 'jsonll'. Did you mean 'jsonl'?"),
        ("[plugins.jsonl]\nmax_entrys = 1", "'plugins.jsonl.max_entrys'. Did you mean 'max_entries'?"),
        ("[plugins.jsonl]\nflush_interval = 0", "'plugins.jsonl.flush_interval' must be > 0"),
        ("[plugins.splitter]\nx = 1", "unknown key 'plugins.splitter.x'"),
        ('enable = ["sentry"]', "'plugins.sentry' needs either 'dsn' or 'dsn_env'"),
        ('enable = ["sentry"]\nplugins.sentry.dsn = "ftp://hunter2@h"', "'plugins.sentry.dsn' does not give"),
        ('directory = "C:\\Users\\me"', "Write a Windows path in single quotes"),
        ("level = ", "not valid TOML"),
    ],
)
def test_a_wrong_config_names_the_file_the_key_and_the_fix(app, text, expected):
    path = app.write("wrong.toml", text)
    log.error("queued")
    with pytest.raises(InvalidOptions) as raised:
        configure(path)
    assert raised.value.code == "invalid_options"
    assert str(raised.value).startswith(f"{path}: ")
    assert expected in str(raised.value)
    assert "hunter2" not in str(raised.value)
    configure(app.config).close()
    assert app.messages == ["queued"]


def test_a_table_for_an_inactive_plugin_is_ignored(app):
    with configure(app.config | {"plugins": {"sentry": {"nonsense": 1}, "elsewhere": {"x": 1}}}) as telemetry:
        assert list(telemetry.stats()) == ["jsonl"]


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    path = tmp_path / "t.toml"
    path.write_bytes('\ufeffapp = "caf\u00e9"\r\ndirectory = "state"\r\n'.encode())
    config = load_config(path, PROGRAM)
    assert (config.app, config.directory) == ("caf\u00e9", tmp_path / "state")
    path.write_text('app = "x"', encoding="utf-16")
    with pytest.raises(InvalidOptions, match="not UTF-8"):
        load_config(path, PROGRAM)


def test_defaults_come_from_the_caller_and_never_from_the_surroundings(app):
    source = """
        from telemetry_core import configure
        c = configure().config
        print(c.app, *c.packages, c.level, c.directory)
    """
    app.write("telemetry.toml", 'level = "debug"')
    app.write("shop/__init__.py", "")
    app.write("shop/cli.py", source)
    app.write("tool.py", source)
    env = {"TELEMETRY_CONFIG": "telemetry.toml"}
    state = Path(app.env["XDG_STATE_HOME"])
    assert app.python("-m", "shop.cli", env=env).stdout == f"shop shop info {state / 'shop'}\n"
    assert app.python("-c", "import shop.cli", env=env).stdout == f"shop shop info {state / 'shop'}\n"
    assert app.python("tool.py", env=env).stdout == f"tool __main__ info {state / 'tool'}\n"


def test_a_missing_file_is_named_with_the_directory_that_was_searched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidOptions, match=re.escape(f"starts at the working directory, {tmp_path}")):
        configure("missing.toml")
