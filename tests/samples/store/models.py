import os

from django.db import models


class Customer(models.Model):
    email = models.EmailField(unique=True)
    age = models.IntegerField(default=0)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(age__gte=0), name="customer_was_born")]


class Invoice(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)


class Coupon(models.Model):
    """Its table is never created."""


class Ledger(models.Model):
    class Meta:
        db_table = os.environ["DATA"]


Generated = type(os.environ["DATA"], (models.Model,), {"__module__": __name__})
Customer.add_to_class(os.environ["DATA"], models.IntegerField(default=0))
