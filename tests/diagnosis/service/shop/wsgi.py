from django.core.wsgi import get_wsgi_application
from django.urls import resolve

from telemetry_core import configure
from telemetry_core.web import WsgiMiddleware

configure("telemetry.toml")
application = WsgiMiddleware(
    get_wsgi_application(), route=lambda environ: resolve(environ["PATH_INFO"]).route
)
