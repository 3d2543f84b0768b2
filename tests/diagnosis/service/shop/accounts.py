from .helpers import find, save, validated
from .models import Customer


def register(form):
    return save(Customer(email=form["email"], name=form.get("name"), phone=form.get("phone")))


def invite(form):
    return save(validated(Customer(**form)))


def profile(form, email):
    return find(Customer, email=email).name


def close(form, email):
    return find(Customer, email=email).delete()
