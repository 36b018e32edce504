"""A site with what ordinary ones have: links from /, a module, fetch, storage and a sign-in."""

import http.server
import sys

PAGE = """<!doctype html><title>App</title><p id="said"></p>
<form method="post" action="/sign-in"><label>Name <input name="name"></label>
<button>Sign in</button></form><script type="module" src="/app.js"></script>"""

SCRIPT = """localStorage.visits = Number(localStorage.visits ?? 0) + 1;
const name = await (await fetch("/name")).text();
said.textContent = `Hello, ${name}. Visit ${localStorage.visits}.`;"""


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, status, text, headers):
        self.send_response(status)
        for name, value in {"X-Frame-Options": "DENY", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        name = self.headers.get("Cookie", "name=stranger").removeprefix("name=")
        answers = {"/app.js": (SCRIPT, "text/javascript"), "/name": (name, "text/plain")}
        text, kind = answers.get(self.path, (PAGE, "text/html"))
        self.answer(200, text, {"Content-Type": kind})

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        cookie = f"{form}; Path=/; HttpOnly; SameSite=Lax; Domain=localhost"
        self.answer(303, "", {"Set-Cookie": cookie, "Location": "/"})


http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
