"""Transcripts in each shape, and the checks that the real APIs make."""


def user(text="hi", **more):
    return {"role": "user", "content": text, **more}


def assistant(text="hello", **more):
    return {"role": "assistant", "content": text, **more}


def calls(shape, *ids, name="run", **more):
    if shape == "openai":
        functions = [
            {"id": i, "type": "function", "function": {"name": name, "arguments": "{}"}} for i in ids
        ]
        return assistant(None, tool_calls=functions, **more)
    return assistant([{"type": "tool_use", "id": i, "name": name, "input": {}} for i in ids], **more)


def reply(shape, *ids, name="run"):
    """The entries of a reply that makes these calls."""
    if shape != "responses":
        return [calls(shape, *ids, name=name)]
    return [{"type": "function_call", "call_id": i, "name": name, "arguments": "{}"} for i in ids]


def result(shape, call_id, text="ok", **more):
    if shape == "responses":
        return {"type": "function_call_output", "call_id": call_id, "output": text, **more}
    if shape == "openai":
        return {"role": "tool", "tool_call_id": call_id, "content": text, **more}
    return user([{"type": "tool_result", "tool_use_id": call_id, "content": text}], **more)


def blocks(message, kind):
    content = message.get("content")
    return [block for block in content if block["type"] == kind] if isinstance(content, list) else []


def answers(messages):
    """{call id: the result's text}"""
    found = {m["tool_call_id"]: m["content"] for m in messages if m.get("role") == "tool"}
    found |= {m["call_id"]: m["output"] for m in messages if m.get("type") == "function_call_output"}
    return found | {b["tool_use_id"]: b["content"] for m in messages for b in blocks(m, "tool_result")}


def refusal(messages):
    """Why an API would refuse these messages, or None."""
    if any("type" in message for message in messages):
        return _refusal_of_items(messages)
    ids = [use["id"] for message in messages for use in blocks(message, "tool_use")]
    if len(set(ids)) < len(ids):
        return "tool_use ids must be unique"
    waiting = []
    for message in messages:
        if message.keys() - {"role", "content", "tool_calls", "tool_call_id"}:
            return f"extra inputs are not permitted: {sorted(message)}"
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a tool message without its call"
            waiting.remove(message["tool_call_id"])
            continue
        results = blocks(message, "tool_result")
        if sorted(block["tool_use_id"] for block in results) != sorted(waiting):
            return "every tool_use needs its tool_result in the next message, and the other way round"
        if results and message["content"][: len(results)] != results:
            return "tool_result blocks must come first"
        texts = (
            [message["content"]]
            if isinstance(message["content"], str)
            else [b["text"] for b in blocks(message, "text")]
        )
        if not (message["content"] or message.get("tool_calls")) or not all(text.strip() for text in texts):
            return "content must not be empty"
        waiting = [call["id"] for call in blocks(message, "tool_use") + message.get("tool_calls", [])]
    return "a tool call without its result" if waiting else None


def _refusal_of_items(items):
    asked = [item["call_id"] for item in items if item.get("type") == "function_call"]
    answered = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
    if sorted(asked) != sorted(answered) or len(set(asked)) < len(asked):
        return "every call needs an id of its own and one output"
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if unknown := item.keys() & {"entry_id", "is_meta", "parsed_arguments", "follow_up", "async_"}:
            return f"unknown parameter: {unknown}"
        if item.get("type") == "reasoning" and following.get("role", following.get("type")) not in (
            "reasoning",
            "function_call",
            "assistant",
        ):
            return "a reasoning item was provided without its required following item"
    return None
