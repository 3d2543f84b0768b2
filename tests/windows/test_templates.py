"""What is left of a message, whether Python, C or Windows wrote it."""

import pytest

from support.server import Server

SENT = {
    'raise ValueError(f"no account for {data}")': "no account for <*>",
    "json.loads(data)": "",
    "ipaddress.ip_address(data)": "",
    "int(data)": "",
    "data + 1": "",
    "datetime.date.fromisoformat(data)": "",
    "struct.pack('i', data)": "",
    "unicodedata.lookup(data)": "",
    "sqlite3.connect(':memory:').execute(f'create table t({data}, {data})')": "",
    "open(data)": "",
    "os.listdir(data)": "",
    "os.rename(data, data + '2')": "",
    "import library; library.fail(data)": "",
}


def test_messages_keep_their_words_and_lose_the_data(app, server):
    app.send_to(server.dsn, packages=["__main__"], max_repeats_per_minute=0)
    app.write("library.py", 'def fail(data): raise ValueError(f"untrusted words {data}")')
    start = "import datetime, ipaddress, json, sqlite3, struct, unicodedata\n"
    start += "telemetry, data = configure(CONFIG), sys.argv[1]\n"
    cases = "".join(f"with boundary('case'): {code}\n" for code in SENT)
    assert app.run(start + cases + "assert telemetry.flush(timeout=60)", "janedoe").stderr == ""
    by_id = {event["event_id"]: event["exception"]["values"][-1].get("value") for event in server.events}
    for r in app.records: print(r["exception"]["message"], "=>", by_id[r["id"]])
    assert dict(zip(SENT, (by_id[record["id"]] for record in app.records), strict=True)) == SENT
    assert b"janedoe" in b"".join(app.lines) and b"janedoe" not in server.received
