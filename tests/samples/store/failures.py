import os

from django.db import connection, connections
from rest_framework import serializers

from .models import Coupon, Customer, Generated, Invoice, Ledger

DATA = os.environ["DATA"]
EMAIL = f"{DATA}@example.com"


class CustomerSerializer(serializers.ModelSerializer):
    class Meta:
        model = Customer
        fields = "__all__"


class BatchSerializer(serializers.Serializer):
    customers = CustomerSerializer(many=True, required=False)
    limits = serializers.DictField(child=serializers.IntegerField(), required=False)

    def validate(self, attrs):
        raise serializers.ValidationError({DATA: DATA}, code=DATA)


def set_up():
    with connection.schema_editor() as editor:
        editor.create_model(Customer)
        editor.create_model(Invoice)
    Customer.objects.create(email=EMAIL)
    Customer.objects.create(email=f"other.{EMAIL}")


def validate(serializer):
    serializer.is_valid(raise_exception=True)


FAILURES = {
    "duplicate": lambda: Customer.objects.create(email=EMAIL),
    "null": lambda: Customer.objects.create(email=None),
    "check": lambda: Customer.objects.create(email="a", age=-1),
    "foreign key": lambda: Invoice.objects.create(customer_id=404),
    "no table": lambda: Coupon.objects.count(),
    "computed table": lambda: Ledger.objects.count(),
    "generated table": lambda: Generated.objects.count(),
    "added column": lambda: Customer.objects.create(email="a", **{DATA: None}),
    "refused": lambda: connections["down"].ensure_connection(),
    "no row": lambda: Customer.objects.get(email=DATA),
    "two rows": lambda: Customer.objects.get(),
    "no related row": lambda: Invoice().customer,
    "generated row": lambda: Generated.objects.none().get(),
    "full_clean": lambda: Customer(email=DATA, age=None, **{DATA: DATA}).clean_fields(),
    "serializer": lambda: validate(CustomerSerializer(data={"age": DATA, DATA: DATA})),
    "many": lambda: validate(CustomerSerializer(data=[{"email": EMAIL}], many=True)),
    "nested": lambda: validate(BatchSerializer(data={"customers": [{}], "limits": {"customers": DATA}})),
    "own code": lambda: validate(BatchSerializer(data={})),
}
