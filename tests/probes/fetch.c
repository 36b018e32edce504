// Asks a host for "/", with no library but a static libc. Usage: fetch HOST PORT
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  struct addrinfo* found = NULL;
  if (argc != 3 || getaddrinfo(argv[1], argv[2], &hints, &found) != 0) return 2;
  const int connection = socket(found->ai_family, SOCK_STREAM, 0);
  if (connect(connection, found->ai_addr, found->ai_addrlen) != 0) return 3;
  const char* request = "GET / HTTP/1.0\r\n\r\n";
  if (write(connection, request, strlen(request)) < 0) return 4;
  char buffer[4096];
  for (ssize_t count = 0; (count = read(connection, buffer, sizeof buffer)) > 0;) {
    if (write(STDOUT_FILENO, buffer, (size_t)count) < 0) return 5;
  }
  return 0;
}
