"""Talk to `otel-pi guard` as the extension does."""

import json
import subprocess
from contextlib import contextmanager

from tests.kit.home import COMMAND


def model(name, rate=10, window=200_000, **more):
    """A model as Pi describes it, whose output costs five times its input."""
    provider, _, model_id = name.partition("/")
    cost = {"input": rate, "output": 5 * rate, "cacheRead": rate / 10, "cacheWrite": rate}
    return {"provider": provider, "id": model_id, "cost": cost, "contextWindow": window} | more


@contextmanager
def guard(home, *arguments, **options):
    """Gives a function that asks one question, by default for a verdict."""
    with subprocess.Popen(
        [home.command or COMMAND, "guard", *map(str, arguments)],
        env=home.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        **options,
    ) as process:

        def send(session=None, op="verdict", about=None, **fields):
            if session:
                about = {"id": session.id, "cwd": session.cwd, "file": str(session.path)}
            question = {"id": 1, "op": op, "session": about or {}, "model": model("acme/large")}
            print(json.dumps(question | fields), file=process.stdin, flush=True)

        def receive():
            return json.loads(process.stdout.readline())

        def ask(*arguments, **fields):
            send(*arguments, **fields)
            return receive()

        def command(session, text, **fields):
            name, _, words = text.partition(" ")
            return ask(session, "command", name=name, words=words, **fields)

        def unsaved(session, parent=None, **fields):
            """Forward all of a session that Pi does not save."""
            spool = {"started": session.entries[0]["timestamp"], "entries": session.entries[1:]}
            about = {"id": session.id, "cwd": session.cwd, "spool": spool | {"parent": parent}}
            return ask(**fields, about=about)

        ask.unsaved, ask.command, ask.send, ask.receive = unsaved, command, send, receive
        yield ask
