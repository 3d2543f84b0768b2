"""What is left of a message, whether Python, C or Windows wrote it."""

SENT = {
    'raise ValueError(f"no account for {data}")': "no account for <*>",
    "json.loads(data)": "Expecting value: line <*> column <*> (char <*>)",
    "ipaddress.ip_address(data)": "<*> does not appear to be an IPv4 or IPv6 address",
    "int(data)": "invalid literal for int() with base <*>: <*>",
    "data + 1": 'can only concatenate str (not "int") to str',
    "datetime.date.fromisoformat(data)": "Invalid isoformat string: <*>",
    "struct.pack('i', data)": "required argument is not an integer",
    "unicodedata.name(chr(0))": "no such name",
    "sqlite3.connect(':memory:').execute(f'select * from {data}')": "no such table: <*>",
    "sqlite3.connect(':memory:').execute(f'create table t({data}, {data})')": "duplicate column name: <*>",
    "msgspec.json.decode(data)": "JSON is malformed: <*> (byte <*>)",
    "open(data)": "[Errno 2] No such file or directory: <*>",
    "os.listdir(data)": "[WinError 3] Path not found",
    "os.rename(data, data + '2')": "[WinError 2] File not found",
    "import library; library.fail(data)": None,
}


def test_messages_keep_their_words_and_lose_the_data(app, server):
    app.send_to(server.dsn, packages=["__main__"], max_repeats_per_minute=0)
    app.write("library.py", 'def fail(data): raise ValueError(f"untrusted words {data}")')
    start = "import datetime, ipaddress, json, msgspec, sqlite3, struct, unicodedata\n"
    start += "telemetry, data = configure(CONFIG), sys.argv[1]\n"
    cases = "".join(f"with boundary('case'): {code}\n" for code in SENT)
    assert app.run(start + cases + "assert telemetry.flush(timeout=60)", "janedoe").stderr == ""
    by_id = {event["event_id"]: event["exception"]["values"][-1].get("value") for event in server.events}
    assert dict(zip(SENT, (by_id[record["id"]] for record in app.records), strict=True)) == SENT
    assert b"janedoe" in b"".join(app.lines) and b"janedoe" not in server.received
