import pytest

HISTORY = """
    configure(CONFIG | {"version": sys.argv[1]})
    def bill(customer):
        raise LookupError(f"no card for {customer}")
    for n in range(3):
        log.info("billing", customer=f"jane{n}")
        with boundary("billing"):
            bill(f"jane{n}")
    log.warning("slow disk")
    log.error(sys.argv[2], **{sys.argv[2]: sys.argv[2]})
"""

HOSTILE = (
    "jane \x1b[2J\x9b1m\x1b]0;t\x07 [bold red]x[/] :smile: \u202e\r\nfake line "
    "</pre></details><script>document.title='hacked'</script><img src=x onerror=\"document.title='hacked'\">"
)


@pytest.fixture
def logs(app):
    """Two runs of an app, in two versions. Calls a command on them."""
    for version in ("1.0", "1.1"):
        app.run(HISTORY, version, HOSTILE)
    return lambda *args, **options: app.cli(*args, "--dir", app.directory, **options)
