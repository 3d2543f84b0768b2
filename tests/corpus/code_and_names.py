"""The data becomes code, or the name of something."""

import collections
import dataclasses
import enum
import importlib.util
import logging
import runpy
import threading
import types
from concurrent.futures import ThreadPoolExecutor

from .data import as_name
from .registry import case


def raising(data):
    """Source text in which the data is a message literal."""
    return f"raise ValueError({'rejected by rule ' + data!r})"


def write_module(data, env, source):
    path = env.directory / f"{as_name(data)}.py"
    path.write_text(source, encoding="utf-8")
    return path


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def reject(value):
    raise ValueError(f"cannot handle {value}")


@case
def exec_literal(data, env):
    exec(raising(data), {})


@case
def exec_under_our_name(data, env):
    exec(compile(raising(data), __file__, "exec"), globals())


@case
def exec_as_notebook_cell(data, env):
    exec(compile(f"rows = None\nrows.{as_name(data)}()", f"<cell {data}>", "exec"), {})


@case
def exec_defines_function(data, env):
    namespace = {"reject": reject}
    exec(f"def {as_name(data)}():\n    reject({data!r})", namespace)
    namespace[as_name(data)]()


@case
def eval_name(data, env):
    eval(as_name(data), {})


@case(constant=False)
def eval_literal_key(data, env):
    eval(f"row[{data!r}]", {"row": {}})


@case
def syntax_error(data, env):
    compile(f"total = = {data!r}", as_name(data) + ".py", "exec")


@case
def module_raises_on_import(data, env):
    load(write_module(data, env, raising(data)))


@case(constant=False)
def module_defines_exception(data, env):
    name = as_name(data)
    source = f"class {name}(Exception):\n    def __str__(self):\n        return {data!r}\n"
    raise getattr(load(write_module(data, env, source)), name)


@case
def module_lacks_attribute(data, env):
    load(write_module(data, env, "")).register()


@case
def user_script(data, env):
    runpy.run_path(str(write_module(data, env, raising(data))), run_name=as_name(data))


@case
def import_name(data, env):
    exec(f"from collections import {as_name(data)}", {})


@case
def exception_class_name(data, env):
    raise type(as_name(data), (RuntimeError,), {})("the remote call failed")


@case
def exception_module_name(data, env):
    raise type("RemoteError", (Exception,), {"__module__": as_name(data)})("the remote call failed")


@case
def class_name_in_attribute_error(data, env):
    return type(as_name(data), (), {})().save()


@case
def class_name_in_operator_error(data, env):
    return type(as_name(data), (), {})() + 1


@case
def class_name_posing_as_builtin(data, env):
    return len(type(as_name(data), (), {"__module__": "builtins"})())


@case
def function_name_in_call_error(data, env):
    def handler(request):
        return request

    handler.__name__ = handler.__qualname__ = as_name(data)
    handler()


@case
def renamed_code_object(data, env):
    name = as_name(data)
    types.FunctionType(reject.__code__.replace(co_name=name, co_qualname=name), globals())(data)


@case
def replaced_code_constant(data, env):
    def check():
        raise ValueError("the check failed")

    constants = tuple(
        data + " was refused" if c == "the check failed" else c for c in check.__code__.co_consts
    )
    check.__code__ = check.__code__.replace(co_consts=constants)
    check()


@case
def enum_class_name(data, env):
    enum.Enum(as_name(data), ["ON", "OFF"])("maybe")


@case
def enum_member_name(data, env):
    return int(enum.Enum("Choice", [as_name(data)])(1).name)


@case
def namedtuple_field(data, env):
    collections.namedtuple("Row", ["id", as_name(data)])(1)


@case
def namedtuple_invalid_name(data, env):
    collections.namedtuple("Row", [data + "?"])


@case
def dataclass_field(data, env):
    dataclasses.make_dataclass(as_name(data), [as_name(data)])()


@case
def keyword_argument(data, env):
    reject(**{data: 1})


@case
def thread_name(data, env):
    def work():
        raise RuntimeError(f"Worker {threading.current_thread().name} lost its lease")

    with ThreadPoolExecutor(1, thread_name_prefix=data) as pool:
        future = pool.submit(work)
    future.result()  # once it is done, or the stack would depend on which thread came first


@case
def logger_name(data, env):
    raise RuntimeError(f"No handler is attached to {logging.Logger(data)}")
