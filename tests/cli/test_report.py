import shutil
import stat

from support.tools import unavailable


def test_the_safe_report_holds_nothing_but_safe_forms(app, logs):
    logs("report", "--safe", "-o", "safe.html", "--level", "debug")
    logs("report", "-o", "full.html")
    safe, full = ((app.root / name).read_text() for name in ("safe.html", "full.html"))
    for private in ("jane", str(app.root)):
        assert (private in safe, private in full) == (False, True)
    assert "no card for &lt;*&gt;" in safe
    assert "8 events in 2 groups" in safe
    assert stat.S_IMODE((app.root / "full.html").stat().st_mode) == 0o600


def test_a_log_is_never_overwritten(app, logs):
    logs("report", "-o", next(app.directory.glob("logs/*")), status=2)
    assert len(app.records) == 16


def test_an_empty_report_says_so(app, logs):
    logs("report", "-o", "r.html", "--since", "2999-01-01")
    assert "0 events in 0 groups" in (app.root / "r.html").read_text()


def test_the_page_in_a_browser(app, logs):
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if browser_path is None:
        unavailable("install chromium")
    from playwright.sync_api import sync_playwright

    logs("report", "-o", "r.html")
    url, requested, complaints = (app.root / "r.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path, args=["--disable-quic"]).new_page()
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        assert page.locator("svg.timeline rect").count() >= 1
        assert page.locator(".count:visible").all_inner_texts() == ["6", "2"]

        page.fill("#filter", "NO CARD bill")
        assert page.locator(".count:visible").all_inner_texts() == ["6"]
        assert page.inner_text("#shown") == "1 of 2 groups match."
        page.click("summary:visible")
        assert "no card for jane2" in page.locator("pre:visible").first.inner_text()

        page.fill("#filter", "<script>")
        page.click("summary:visible")
        assert "<script>document.title='hacked'</script>" in page.locator("pre:visible").first.inner_text()
        assert (page.title(), page.locator("img").count(), requested, complaints) == (
            "Error report",
            0,
            [url],
            [],
        )
