"""What differs on macOS, acted out on this system."""

import struct
import sysconfig


def test_the_systems_proxy_settings_are_not_asked_for_but_the_variables_work(app, server):
    source = """
        import urllib.request
        from telemetry_core._remote.http import client as http_client
        from telemetry_core.sinks.http import Poster
        urllib.request.getproxies = urllib.request.proxy_bypass = lambda *args: os._exit(3)
        sys.platform = sys.argv[1]
        Poster("http://127.0.0.1:" + sys.argv[2], {}).post(b"")
    """
    env = {"http_proxy": server.url}
    app.run(source, "linux", server.port, env=env, status=3)
    app.run(source, "darwin", server.port, env=env)
    assert [request.path for request in server.requests] == [f"{server.url}/"]


def test_formats_are_found_in_a_dylib_outside_a_framework(app):
    text = b"a message from the dylib about %s\0"
    header = struct.pack("<4s12xI12x", b"\xcf\xfa\xed\xfe", 1)
    segment = struct.pack("<II16s40xI4x", 0x19, 152, b"__TEXT", 1)
    section = struct.pack("<16s24xQI28x", b"__cstring", len(text), 184)
    flag = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    dylib = app.write(f"prefix/lib/libpython{sysconfig.get_python_version()}{flag}.dylib", "")
    dylib.write_bytes(header + segment + section + text)
    source = """
        from telemetry_plugins.splitter.binaries.formats import Formats
        sys.base_prefix = sys.argv[1]
        print(Formats(ValueError, frozenset(), None).choose("a message from the dylib about jane"))
    """
    assert app.run(source, "elsewhere").stdout == "None\n"
    assert app.run(source, "prefix").stdout == "a message from the dylib about <*>\n"
