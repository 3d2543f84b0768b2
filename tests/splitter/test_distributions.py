"""Our reader of installers' records finds what `importlib.metadata` does."""

import importlib.metadata
import shutil
import sys

import pytest

from telemetry_plugins.splitter.trust.libraries import installed_in, normal, on_the_path, owner_of

METADATA = (
    "Name: My.Lib\nVersion: 1.2\nRequires-Dist: Some_Thing>=1\nRequires-Dist: rich; extra == 'tty'\n"
    "\nRequires-Dist: only-in-the-description\n"
)


def install(root, folder, **records):
    (root / folder).mkdir(parents=True)
    for name, text in records.items():
        (root / folder / name).write_bytes(text.encode())


def test_it_agrees_about_this_environment():
    ours = {name: found.version() for name, found in on_the_path().items()}
    names = {normal(found.name) for found in importlib.metadata.distributions()}
    assert "pytest" in names
    assert ours == {name: importlib.metadata.version(name) for name in names}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("is_zipped", [False, True])
def test_the_records_of_a_wheel(tmp_path, newline, is_zipped):
    site, metadata = tmp_path / "site", METADATA.replace("\n", newline)
    install(site, "My_Lib-1.2.dist-info", METADATA=metadata, RECORD=f"other/a.py,,{newline}")
    root = shutil.make_archive(str(site), "zip", site) if is_zipped else str(site)
    found = owner_of(root, "other/a.py")
    assert (found.name, found.version(), found.is_public_release()) == ("my-lib", "1.2", True)
    assert found.requirements(extras=False) == ["some-thing"]
    assert found.requirements(extras=True) == ["some-thing", "rich"]
    assert owner_of(root, "other/b.py") is None


@pytest.mark.parametrize(
    ("root", "folder"),
    [("site", "my_lib.egg-info"), ("site", "my_lib-1.2-py3.11.egg-info"), ("my_lib-1.2.egg", "EGG-INFO")],
)
def test_the_records_of_an_egg(tmp_path, root, folder):
    install(tmp_path / root, folder, **{"PKG-INFO": METADATA})
    assert [found.version() for found in installed_in(str(tmp_path / root))["my-lib"]] == ["1.2"]


def test_the_first_on_the_path_counts_and_a_bad_entry_does_not(tmp_path, monkeypatch):
    for version in "12":
        install(tmp_path / version, f"lib-{version}.dist-info", METADATA=f"Version: {version}\n")
    (tmp_path / "no.zip").write_text("no archive")
    monkeypatch.setattr(sys, "path", [str(tmp_path / name) for name in ("missing", "no.zip", "2", "1")])
    assert on_the_path()["lib"].version() == "2"


def test_the_splitter_loads_without_importlib_metadata(app):
    done = app.run("""
        import telemetry_plugins.splitter
        print([name for name in ("importlib.metadata", "email", "zipfile") if name in sys.modules])
    """)
    assert done.stdout == "[]\n"
