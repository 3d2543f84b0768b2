import logging
from decimal import Decimal

from .helpers import fetch

logger = logging.getLogger(__name__)


class PaymentDeclined(Exception):
    pass


def refund(form):
    amount, paid = Decimal(form["amount"]), Decimal(form["paid"])
    assert amount > 0
    assert amount <= paid
    return str(paid - amount)


def charge(form):
    card = form["card"]
    reply = fetch("charges", card)
    if not reply["approved"]:
        raise PaymentDeclined(f"card {card} was declined for {form['amount']}: {reply['reason']}")
    if reply["currency"] != "EUR":
        logger.error("card %s was charged in the wrong currency", card)
    return True
