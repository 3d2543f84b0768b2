"""A Django view whose query the database refuses."""

import django
from django.conf import settings
from django.test import Client
from django.urls import path

settings.configure(
    ALLOWED_HOSTS=["testserver"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    LOGGING_CONFIG=None,
    MIDDLEWARE=["django.middleware.common.CommonMiddleware", "django.middleware.csrf.CsrfViewMiddleware"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="benchmark",
    DEBUG_PROPAGATE_EXCEPTIONS=True,
)
django.setup()


def reading_group(request, name):
    from django.contrib.auth.models import Group

    return Group.objects.get(name=name)  # its table was never made


urlpatterns = [path("groups/<name>", reading_group)]


def fail():
    Client().get("/groups/poetry")
