"""What happens to a file after the program began, and what that does to the reports."""

import base64
import hashlib
import json
import shutil

import pytest

JOBS = """
def pay(who): raise ValueError(f"cannot charge {who}")
def ship(who): raise ValueError(f"no address for {who}")
"""
TITLES = {"cannot charge <*>", "no address for <*>"}
A_STORM_THEN_A_RARE_BUG = """
for job in [jobs.pay] * 12 + [jobs.ship]:
    with boundary("job"):
        job("jane")
"""
HARMLESS = [
    "chmod -R g+w shop",
    "ln shop/jobs.py linked.py",
    "touch shop/jobs.py",
    "cp shop/jobs.py new && mv new shop/jobs.py",
]


@pytest.fixture
def shop(app, server):
    app.send_to(server.dsn, packages=["shop", "__main__"])
    app.write("shop/__init__.py", "")
    app.write("shop/jobs.py", JOBS)
    return app


def install(app):
    """Move the package to where an installer would put it, with its record."""
    site = app.root / "site-packages"
    site.mkdir()
    (app.root / "shop").rename(site / "shop")
    lines = []
    for file in (site / "shop").iterdir():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).decode().rstrip("=")
        lines.append(f"shop/{file.name},sha256={digest},1\n")
    app.write("site-packages/shop-1.dist-info/METADATA", "Name: shop\nVersion: 1\n")
    app.write("site-packages/shop-1.dist-info/RECORD", "".join(lines))
    app.env["PYTHONPATH"] = str(site)
    return site


def run_after(app, change, place=".", imported_first=True):
    steps = ["from shop import jobs", f"assert not os.system({f'cd {place} && {change}'!r})"]
    steps = ["configure(CONFIG)", "time.sleep(0.02)", *(steps if imported_first else reversed(steps))]
    return app.run("\n".join(steps) + A_STORM_THEN_A_RARE_BUG)


def titles(server):
    return {event["exception"]["values"][-1].get("value") for event in server.events}


def fingerprints(server):
    return {event["fingerprint"][0] for event in server.events}


@pytest.mark.parametrize("imported_first", [True, False])
@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("change", HARMLESS)
def test_a_file_with_the_same_content_is_trusted(shop, server, change, installed, imported_first):
    done = run_after(shop, change, install(shop) if installed else ".", imported_first)
    assert (titles(server), done.stderr) == (TITLES, "")


@pytest.mark.parametrize(
    "deploy", ["echo 'TEXT = 1' > shop/jobs.py", "rm -r shop", "echo '# new' >> main.py && chmod +x main.py"]
)
def test_the_running_code_of_a_checkout_outlives_a_deploy(shop, server, deploy):
    run_after(shop, "true")
    before = fingerprints(server)
    server.requests.clear()
    done = run_after(shop, deploy)
    assert (titles(server), fingerprints(server), done.stderr) == (TITLES, before, "")
    assert b"raise ValueError(" in server.received


@pytest.mark.parametrize("deploy", ["echo 'TEXT = 1' > shop/jobs.py", "rm -r shop"])
def test_withheld_text_keeps_bugs_apart_and_is_told_of_once(shop, server, deploy):
    done = run_after(shop, deploy, install(shop))
    assert b"cannot charge" not in server.received
    assert (len(fingerprints(server)), server.occurrences) == (2, 13)
    assert done.stderr.count("reports leave out the text of shop.jobs") == 1


GENERATE = """
    import importlib, pathlib, shutil
    configure(CONFIG)
    import shop.jobs
    time.sleep(0.02)
    {write}
    importlib.invalidate_caches()
    with boundary("job"):
        importlib.reload(importlib.import_module("shop.{name}"))
    with boundary("job"):
        raise ValueError("the control")
"""


@pytest.mark.parametrize("name", ["jobs", "rule"])
@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("how", ["shutil.copy", "shutil.copy2", "os.replace"])
def test_what_the_program_puts_into_its_package_is_not_trusted(shop, server, how, installed, name):
    shop.write("upload.txt", "raise ValueError('customer text')")
    target = (install(shop) if installed else shop.root) / "shop" / f"{name}.py"
    shop.run(GENERATE.format(write=f"{how}('upload.txt', {str(target)!r})", name=name))
    assert len(server.events) == 2
    assert b"the control" in server.received
    assert b"customer" not in server.received


def test_a_fingerprint_of_untrusted_code_rests_on_a_secret_that_stays(shop, server):
    shop.config["packages"] = ["shop"]
    seen = []
    for directory in ("state", "state", "elsewhere"):
        shop.config["directory"] = str(shop.root / directory)
        shop.run("configure(CONFIG)\nlog.error('one')\nlog.error('another')")
        seen.append(fingerprints(server))
        server.requests.clear()
        assert len(seen[-1]) == 2
    assert seen[0] == seen[1]
    assert seen[0].isdisjoint(seen[2])
    secret = (shop.directory / "secret.v1").read_text().strip()
    assert secret not in json.dumps(shop.records)


def test_a_pools_worker_keeps_its_frames_after_a_chmod(shop, server):
    shop.run("""
        from concurrent.futures import ProcessPoolExecutor
        from shop import jobs
        if __name__ == "__main__":
            configure(CONFIG)
            time.sleep(0.02)
            os.system("chmod -R g+w shop")
            with boundary("job"), ProcessPoolExecutor(1) as pool:
                pool.submit(jobs.pay, "jane").result()
    """)
    assert titles(server) == {"cannot charge <*>"}


HOOK = """
    import importlib.machinery as machinery

    class Instrumenting(machinery.SourceFileLoader):
        def source_to_code(self, data, path, *rest, **options):
            return compile(data + b"\\nINSTRUMENTED = True", path, "exec")

        def exec_module(self, module):  # it keeps clear of the cache only while it imports
            exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))

    class Finder:
        def find_spec(name, path, target=None):
            if name == "shop.jobs":
                spec = machinery.PathFinder.find_spec(name, path)
                spec.loader = Instrumenting(name, spec.origin)
                return spec

    sys.meta_path.insert(0, Finder)
    configure(CONFIG)
    from shop import jobs
    with boundary("job"):
        jobs.pay("jane")
"""


def test_reading_code_writes_no_bytecode(shop, server):
    shop.run(HOOK)
    assert titles(server) == {"cannot charge <*>"}
    assert not list(shop.root.glob("shop/__pycache__/jobs.*"))


@pytest.mark.parametrize(
    "arrive",
    [
        "os.symlink(os.path.abspath('upload/rule.py'), 'shop/rule.py'); import shop.rule",
        "os.rename('upload', 'shop/active'); import shop.active.rule",
        "shutil.make_archive('new', 'zip', 'upload'); sys.path.append('new.zip'); import rule",
    ],
)
def test_a_new_path_to_an_old_file_is_not_trusted(shop, server, arrive):
    shop.config["packages"].append("rule")
    shop.write("upload/rule.py", "raise ValueError('customer text')")
    shop.run(GENERATE.format(write=f"with boundary('job'): {arrive}", name="jobs"))
    assert len(server.events) == 2
    assert b"the control" in server.received
    assert b"customer" not in server.received


def test_an_archive_keeps_its_trust_after_a_chmod(shop, server):
    shutil.make_archive(shop.root / "app", "zip", shop.root, "shop")
    shutil.rmtree(shop.root / "shop")
    shop.env["PYTHONPATH"] = str(shop.root / "app.zip")
    run_after(shop, "chmod g+w app.zip")
    assert titles(server) == TITLES


def test_a_worker_begins_with_a_parent_that_never_configured(shop, server):
    shop.run("""
        import multiprocessing
        def work():
            configure(CONFIG)
            with boundary("job"):
                import shop.rule
            log.error("the control")
        if __name__ == "__main__":
            time.sleep(0.05)
            with open("shop/rule.py", "w") as file:
                file.write("raise ValueError('customer text')")
            time.sleep(0.3)
            multiprocessing.get_context("spawn").Process(target=work).start()
    """)
    assert len(server.events) == 2
    assert b"the control" in server.received
    assert b"customer" not in server.received


MASKING_WORKER = """
import collections, dataclasses, functools, multiprocessing
NAMES = set()
class Listed:
    names = set()
class Registry:
    def __contains__(self, text):
        return text in NAMES
@dataclasses.dataclass(slots=True)
class Settings:
    names: set
def enclosing(names):
    return names, lambda text: text in names
cached = functools.cache(lambda text: text in NAMES)
registry, settings, recent, strict = Registry(), Settings(set()), collections.deque(), threading.Event()
enclosed, is_enclosed = enclosing(set())
def is_named(text, names=NAMES):
    return text in names
RULES = [is_named]
class Mask(Listed):
    def __init__(self):
        self.own = Registry()
    @hookimpl
    def telemetry_mask(self, text):
        return "<name>" if {} else text
def work(tenant):
    log.error("failed", tenant=Safe(tenant))
def run_worker(tenant):
    worker = multiprocessing.get_context("spawn").Process(target=work, args=[tenant])
    worker.start()
    worker.join()
if __name__ == "__main__":
    configure(CONFIG, plugins=[Mask()])
    run_worker("plain")
    {}
    run_worker("vexley")
"""


@pytest.mark.parametrize(
    ("condition", "change"),
    [
        ("text in self.names", "Listed.names.add('vexley')"),
        ("text in self.own", "NAMES.add('vexley')"),
        ("text in registry", "NAMES.add('vexley')"),
        ("cached(text)", "NAMES.add('vexley')"),
        ("any(rule(text) for rule in RULES)", "NAMES.add('vexley')"),
        ("is_enclosed(text)", "enclosed.add('vexley')"),
        ("text in settings.names", "settings.names.add('vexley')"),
        ("text in recent", "recent.append('vexley')"),
        ("strict.is_set()", "strict.set()"),
    ],
)
def test_a_masks_data_is_compared_however_the_mask_reaches_it(shop, server, condition, change):
    done = shop.run(MASKING_WORKER.format(condition, change))
    assert b"plain" in server.received
    assert b"vexley" not in server.received
    assert done.stderr.count("keeps its errors locally") == 1


WORKER = """
    import multiprocessing
    NAMES = {"nobody"}
    class Settings:
        off = False
    settings = Settings()
    def hidden(text):
        return text in NAMES or settings.off
    class Mask:
        @hookimpl
        def telemetry_mask(self, text):
            return "<name>" if hidden(text) else text
    def work():
        log.error("failed", tenant=Safe("vexley"), control=Safe("plain"))
"""


@pytest.mark.parametrize(
    ("at_import", "later", "is_sent"),
    [
        ("NAMES.add('vexley')", "pass", True),
        ("pass", "NAMES.add('vexley')", False),
        ("pass", "settings.off = True", False),
        ("NAMES.add('vexley'); configure(CONFIG)", "pass", True),
    ],
)
def test_a_worker_never_sends_what_its_parent_would_mask(shop, server, at_import, later, is_sent):
    done = shop.run(f"""{WORKER}
    {at_import}
    if __name__ == "__main__":
        {later}
        configure(CONFIG, plugins=[Mask()])
        multiprocessing.get_context("spawn").Process(target=work).start()
    """)
    assert "error" in [record["level"] for record in shop.records]
    assert b"vexley" not in server.received
    assert (b"plain" in server.received, "keeps its errors locally" in done.stderr) == (is_sent, not is_sent)
