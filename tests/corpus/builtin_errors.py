"""Errors that the interpreter and its built-in types raise."""

# ruff: noqa: F821, RUF005

import types

from .data import as_name
from .registry import case


class Account:
    __slots__ = ("owner",)

    def rename(self, owner, *, notify=False):
        self.owner = owner


def send(recipient, subject, body):
    return recipient, subject, body


@case
def add_str_and_int(data, env):
    return data + 1


@case
def add_int_and_str(data, env):
    return 1 + data


@case
def add_list_and_str(data, env):
    return [data] + data


@case
def add_in_place_to_none(data, env):
    total = None
    total += data


@case
def multiply_strings(data, env):
    return data * data


@case
def negate_string(data, env):
    return -data


@case
def compare_str_and_int(data, env):
    return data < 10


@case
def sort_mixed(data, env):
    return sorted([data, None])


@case
def divide_by_zero(data, env):
    return len(data) / 0


@case
def float_overflow(data, env):
    return 10.0 ** (400 + len(data))


@case
def search_in_none(data, env):
    allowed = None
    return data in allowed


@case
def int_of_text(data, env):
    return int(f"{data}px")


@case
def int_with_base(data, env):
    return int(data, 2)


@case
def int_of_list(data, env):
    return int([data])


@case
def float_of_text(data, env):
    return float(f"${data}")


@case
def complex_of_text(data, env):
    return complex(f"{data}?")


@case
def bytes_from_hex(data, env):
    return bytes.fromhex("zz" + data.encode().hex())


@case
def bytes_without_encoding(data, env):
    return bytes(data)


@case
def ord_of_string(data, env):
    return ord(data)


@case
def dict_of_strings(data, env):
    return dict([data])


@case
def range_of_string(data, env):
    return range(data)


@case
def attribute_of_none(data, env):
    user = {}.get(data)
    return user.strip()


@case
def attribute_of_str(data, env):
    return data.decode("utf-8")


@case
def attribute_of_instance(data, env):
    return Account().balance


@case
def attribute_by_data(data, env):
    return getattr(Account(), data)


@case
def attribute_of_module(data, env):
    return getattr(types, data)


@case
def set_attribute_without_slot(data, env):
    setattr(Account(), data, True)


@case
def undefined_name(data, env):
    return normalise(data)


@case
def unbound_local(data, env):
    if not data:
        result = "empty"
    return result


@case(constant=False)
def key_from_data(data, env):
    return {"model": 1}[data]


@case(constant=False)
def key_literal(data, env):
    return {"prompt": data}["model"]


@case(constant=False)
def key_tuple(data, env):
    return {}[data, 1]


@case(constant=False)
def set_remove(data, env):
    {"admin"}.remove(data)


@case
def list_index_out_of_range(data, env):
    return data.split("|")[3]


@case
def string_indexed_by_key(data, env):
    return data["content"]


@case
def list_indexed_by_data(data, env):
    return [1, 2][data]


@case
def subscript_none(data, env):
    response = None
    return response[data]


@case
def assign_into_string(data, env):
    data[0] = "x"


@case
def unhashable_key(data, env):
    return {[data]: 1}


@case
def list_index_of_missing(data, env):
    return ["admin"].index(data)


@case
def substring_not_found(data, env):
    return data.index("</answer>")


@case
def dict_changed_in_loop(data, env):
    seen = {data: 1}
    for key in seen:
        seen[key + "_copy"] = 1


@case
def max_of_nothing(data, env):
    return max(line for line in data.splitlines() if not line)


@case(constant=False)
def exhausted_iterator(data, env):
    return next(user for user in ["admin"] if user == data)


@case
def unpack_too_few(data, env):
    key, value = data.split("=")
    return key, value


@case
def unpack_too_many(data, env):
    first, second = data
    return first, second


@case
def unpack_none(data, env):
    name, role = {}.get(data)
    return name, role


@case
def call_string(data, env):
    return data()


@case
def missing_arguments(data, env):
    send(data)


@case
def too_many_arguments(data, env):
    Account().rename(data, True)


@case
def unexpected_keyword(data, env):
    send(data, "Hello", "", urgent=True)


@case
def builtin_unexpected_keyword(data, env):
    return sorted([], **{as_name(data): True})


@case
def join_non_strings(data, env):
    return ", ".join([data, 3])


@case
def not_a_context_manager(data, env):
    with data:
        pass


@case(same_for_all=False)
def encode_ascii(data, env):
    return f"€{data}".encode("ascii")


@case
def decode_utf8(data, env):
    return (data.encode() + b"\xff").decode()


@case
def unknown_encoding(data, env):
    return b"text".decode(data)


@case
def percent_wrong_type(data, env):
    return "%d items" % data  # noqa: UP031


@case
def format_wrong_code(data, env):
    return f"{data:.2f}"


@case(constant=False)
def format_missing_field(data, env):
    return ("Hello {" + as_name(data) + "}").format(user="you")


@case
def format_spec_from_data(data, env):
    return format(1.5, "??" + data)
