"""Failures under ten distinct frames."""

import os


def refuse(reader):
    raise RuntimeError(f"cannot lend to {reader}")


def read_card(reader):
    os.stat(f"cards/{reader}.json")  # an OSError has facts, such as its errno


# A line each: in place of a recursion's frames, the peers would write "Previous line repeated".
LAYERS = [
    lambda last, reader: LAYERS[1](last, reader),
    lambda last, reader: LAYERS[2](last, reader),
    lambda last, reader: LAYERS[3](last, reader),
    lambda last, reader: LAYERS[4](last, reader),
    lambda last, reader: LAYERS[5](last, reader),
    lambda last, reader: LAYERS[6](last, reader),
    lambda last, reader: LAYERS[7](last, reader),
    lambda last, reader: last(reader),
]


def failure(last, number):
    try:
        LAYERS[0](last, f"reader{number}")
    except Exception as error:
        return error
