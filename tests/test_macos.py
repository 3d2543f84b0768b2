"""What differs on macOS, acted out on this system."""


def test_the_systems_proxy_settings_are_not_asked_for_but_the_variables_work(app, server):
    source = """
        import urllib.request
        from telemetry_core._remote import http_client
        from telemetry_core.sinks.http import Poster
        urllib.request.getproxies = urllib.request.proxy_bypass = lambda *args: os._exit(3)
        sys.platform = sys.argv[1]
        Poster("http://127.0.0.1:" + sys.argv[2], {}).post(b"")
    """
    env = {"http_proxy": server.url}
    app.run(source, "linux", server.port, env=env, status=3)
    app.run(source, "darwin", server.port, env=env)
    assert [request.path for request in server.requests] == [f"{server.url}/"]
