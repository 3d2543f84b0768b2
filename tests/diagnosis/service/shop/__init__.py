"""A small web shop with many bugs, for test_on_call.py."""
