from datetime import date

from .helpers import find, save
from .models import Order, Review


def place(form):
    return save(Order(customer_id=form["customer"], address=form["address"], quantity=form["quantity"]))


def track(form):
    return find(Order, address=form["address"]).pk


def reschedule(form):
    return date.fromisoformat(form["day"]).isoformat()


def review(form):
    return save(Review(text=form["text"]))
