"""A proxy on 127.0.0.1:3128 that answers each tunnel itself, with the CONNECT that it got."""
import socket

server = socket.create_server(("127.0.0.1", 3128))
print("ready", flush=True)
while True:
    connection, _ = server.accept()
    asked = connection.recv(4096)
    if b"refused.test" in asked:
        connection.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
    else:
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + asked)
    connection.close()
