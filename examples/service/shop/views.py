from django.http import JsonResponse
from django.views.decorators.http import require_POST

from telemetry_core import log

from .tasks import send_receipt

BALANCES = {"ada@example.com": 120}


def balance(request, email):
    log.info(f"reading the balance of {email}")
    if email not in BALANCES:
        raise LookupError(f"no account for {email}")  # the bug: this should be a 404
    return JsonResponse({"balance": BALANCES[email]})


@require_POST
def receipt(request, email):
    return JsonResponse({"task": send_receipt.delay(email).id}, status=202)
