"""Usage: console_seed.py DATABASE CONVERSATIONS EVENTS

Fills a stopped daemon's database, which has the one conversation "long", up to that many
conversations, and gives "long" that many events.
"""

import json
import sqlite3
import sys

database = sqlite3.connect(sys.argv[1])
database.row_factory = sqlite3.Row
conversations, events = map(int, sys.argv[2:])

model = dict(database.execute("SELECT * FROM conversations").fetchone())
database.executemany(
    f"INSERT INTO conversations ({', '.join(model)}) VALUES (:{', :'.join(model)})",
    ({**model, "id": f"chat-{number:05}", "disk": ""} for number in range(1, conversations)),
)


def event(seq):
    call = f"{(seq + 1) // 2:016x}"
    if seq % 2:
        return "command", {"command": f"make test-{seq}", "user": "user", "call": call}
    return "exit", {"call": call, "exit_code": 0, "duration_ms": 12}


database.execute("DELETE FROM events")
for seq in range(1, events + 1):
    kind, details = event(seq)
    database.execute(
        "INSERT INTO events (tenant, conversation, seq, time_ms, type, details)"
        " VALUES (?, 'long', ?, ?, ?, ?)",
        (model["tenant"], seq, model["created_ms"], kind, json.dumps(details)),
    )
database.commit()
database.close()
