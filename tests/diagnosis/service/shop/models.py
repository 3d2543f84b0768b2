from django.db import models


class Customer(models.Model):
    email = models.EmailField()
    name = models.CharField(max_length=40)
    phone = models.CharField(max_length=20)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["email"], name="one_account_per_email"),
            models.UniqueConstraint(fields=["phone"], name="one_account_per_phone"),
        ]


class Order(models.Model):
    customer = models.ForeignKey(Customer, on_delete=models.PROTECT)
    address = models.TextField()
    quantity = models.IntegerField()

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(quantity__gt=0), name="quantity_above_zero")]


class Review(models.Model):
    """Its migration was never applied."""

    text = models.TextField()

    class Meta:
        managed = False
