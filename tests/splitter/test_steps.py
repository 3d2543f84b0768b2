"""Our decoder agrees with `dis`, on whichever Python runs this."""

import dis
from importlib.util import find_spec

import pytest

from telemetry_core._code.loading import code_of, nested_in
from telemetry_core._code.steps import NAMING, awaited_call, steps_of


@pytest.mark.parametrize("module", ["asyncio.base_events", "dataclasses", "html.entities"])
def test_steps_are_the_instructions_of_dis(module):
    for code in nested_in(code_of(find_spec(module))):
        for step, theirs in zip(steps_of(code), dis.get_instructions(code), strict=True):
            assert (step.offset, step.name, step.span) == (theirs.offset, theirs.opname, theirs.positions)
            assert theirs.arg in (None, step.arg)
            if step.opcode in NAMING or step.name == "LOAD_CONST":
                assert step.value == theirs.argval
            elif step.name in ("BINARY_OP", "COMPARE_OP", "CALL_INTRINSIC_1"):
                assert step.value == theirs.argrepr


def test_a_waiting_frame_is_traced_to_its_call():
    class Pause:
        def __await__(self):
            yield

    async def wait():
        await Pause()

    coroutine = wait()
    coroutine.send(None)
    (call,) = (each for each in dis.get_instructions(wait) if each.opname == "CALL")
    assert awaited_call(wait.__code__, coroutine.cr_frame.f_lasti) == call.offset
    coroutine.close()
