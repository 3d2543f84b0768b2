"""Attributes are read without running the host's code."""

from telemetry_core._base.attributes import MISSING, attribute, stored


def test_a_property_and_a_fallback_are_not_run():
    ran = []

    class Order:
        total = property(ran.append)

        def __getattr__(self, name):
            ran.append(name)

    order = Order()
    order.customer = Order()
    order.customer.id = 7
    assert stored(order, "customer", "id") == attribute(order.customer, "id") == 7
    for name in ("total", "absent"):
        assert stored(order, name) is None
        assert attribute(order, name) is MISSING
    assert ran == []


def test_only_a_known_name_is_read_past_a_lookup_of_the_class():
    class Guarded(OSError):
        def __getattribute__(self, name):
            raise AssertionError(name)

    error = Guarded(2, "gone")
    assert (stored(error, "errno"), stored(error, "args")) == (2, (2, "gone"))
    assert attribute(error, "errno") is MISSING
    assert attribute(OSError(2, "gone"), "errno") == 2
    assert attribute(OSError(2, "gone"), "args") is MISSING  # a compiled getter
