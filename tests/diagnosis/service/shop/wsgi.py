from django.core.wsgi import get_wsgi_application

from telemetry_core import configure

configure("telemetry.toml")
application = get_wsgi_application()
