"""Most failures end in one of these, whichever feature they belong to."""

import requests
from django.conf import settings
from django.db import transaction


def save(row):
    with transaction.atomic():
        row.save()
    return row.pk


def find(model, **lookup):
    return model.objects.get(**lookup)


def validated(row):
    row.full_clean(validate_constraints=False)
    return row


def fetch(resource, key):
    response = requests.get(f"{settings.PARTNER_URL}/{resource}/{key}", timeout=60)
    response.raise_for_status()
    return response.json()
