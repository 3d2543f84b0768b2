"""An https server that an app trusts, and a remote sink that needs nothing but `Poster`."""

import ssl

import trustme

POSTING_SINK = """
from telemetry_core.sinks.http import Poster

class Posting:
    name = destination = "posting"
    def __init__(self):
        self.poster = Poster(os.environ["URL"], {})
        self.prepare = self.poster.prepare
    def send(self, events):
        (event,) = events
        body = '{"event_id": "%s", "contexts": {"repeats": {"count": %d}}}' % (event.id, event.folded or 1)
        self.poster.post(body.encode()).raise_unless_accepted()
    @hookimpl
    def telemetry_remote_sinks(self):
        return [self]
"""


def trusted_context(app, name="127.0.0.1"):
    """For `Server(tls=...)`."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(app.root / "ca.pem")
    app.env["SSL_CERT_FILE"] = str(app.root / "ca.pem")
    return context
