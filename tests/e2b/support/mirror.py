"""Answers on port 8000 with what it was sent: a request as JSON, or a WebSocket's short messages."""

import base64
import hashlib
import http.server
import json


class Mirror(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.headers["Upgrade"] == "websocket":
            return self.mirror_messages()
        seen = {name.lower(): value for name, value in self.headers.items()}
        seen.update(path=self.path, body=self.rfile.read(int(seen.get("content-length", 0))).decode())
        self.send_response(200)
        self.send_header("Set-Cookie", "c=d")
        self.end_headers()
        self.wfile.write(json.dumps(seen).encode())

    do_POST = do_GET

    def mirror_messages(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        while head := self.rfile.read(6):
            text = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([0x81, len(text)]) + text)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Mirror)
print("ready", flush=True)
server.serve_forever()
