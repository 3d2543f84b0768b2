"""Transcripts in both shapes, and the checks that the real APIs make."""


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


def result(shape, call_id, text="ok", **more):
    if shape == "openai":
        return {"role": "tool", "tool_call_id": call_id, "content": text, **more}
    return user([{"type": "tool_result", "tool_use_id": call_id, "content": text}], **more)


def blocks(message, kind):
    content = message["content"]
    return [block for block in content if block["type"] == kind] if isinstance(content, list) else []


def answers(messages):
    """{call id: the result's text}"""
    found = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    return found | {b["tool_use_id"]: b["content"] for m in messages for b in blocks(m, "tool_result")}


def refusal(messages):
    """Why an API would refuse these messages, or None."""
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
