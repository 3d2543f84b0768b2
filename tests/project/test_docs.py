"""The docs are run and checked like code."""

import json
import re

import pytest

from support import ROOT
from telemetry_core.sinks import SafeEvent

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


README_CONFIG = blocks_in(PAGES[0], "toml")[0]


def blocks(language):
    found = [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks_in(page, language))
    ]
    assert found
    return found


@pytest.mark.parametrize("code", blocks("python"))
def test_the_code_runs(app, code):
    app.write("telemetry.toml", README_CONFIG)
    assert app.python(app.write("example.py", code)).stderr == ""


def test_the_readme_shows_what_is_really_kept_and_sent(app, server):
    app.write("telemetry.toml", README_CONFIG)
    app.write("myapp.py", next(code for code in blocks_in(PAGES[0], "python") if "def upload" in code))
    app.python("myapp.py", env={"MYAPP_DSN": server.dsn})
    event, in_boundary = server.events
    record = json.loads(app.cli("show", event["event_id"], "--json", "--app", "myapp").stdout)["record"]
    kept, sent = (line for line in blocks_in(PAGES[0], "text")[0].splitlines() if "Error" in line)
    assert kept.endswith(f"PermissionError: {record['exception']['message']}")
    assert sent.endswith(f"PermissionError: {event['exception']['values'][0]['value']}")
    assert (event["extra"], in_boundary["tags"]["boundary"]) == ({"attempt": 2}, "thumbnail")
    assert b"jane" not in server.received


def test_the_serverless_recipe_delivers_before_the_platform_freezes_it(app, server):
    recipe = next(code for page in PAGES for code in blocks_in(page, "python") if "def handler(event" in code)
    platform = "try:\n    handler({'user': 'jane'}, None)\nexcept KeyError:\n    __import__('os')._exit(0)\n"
    app.write("telemetry.toml", README_CONFIG)
    app.python(
        app.write("myapp.py", f"{recipe}\n{platform}raise SystemExit(1)"), env={"MYAPP_DSN": server.dsn}
    )
    (event,) = server.events
    assert event["exception"]["values"][0]["type"] == "KeyError"


@pytest.mark.parametrize("text", blocks("toml"))
def test_the_config_loads(app, text):
    app.write("example.toml", text)
    app.run("configure('example.toml')")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_sections_lead_to_a_heading(page):
    def anchors(target):
        headings = re.findall(r"^#+ (.+)$", target.read_text(), re.M)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


def test_every_field_of_a_safe_event_has_a_row_in_the_privacy_table():
    table = (ROOT / "docs/privacy.md").read_text().partition("## Who sees what")[2].partition("\n## ")[0]
    last_column = " ".join(row.split("|")[-2] for row in table.splitlines() if row.startswith("|"))
    assert set(re.findall(r"`([a-z_]+)`", last_column)) == set(SafeEvent.__struct_fields__)
