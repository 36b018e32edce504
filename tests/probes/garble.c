// Runs on the host and stands in for a broken guest: it writes its second argument into the stream
// of the guest whose process id is its first.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long guest = syscall(SYS_pidfd_open, atoi(argv[1]), 0);
  const long stream = syscall(SYS_pidfd_getfd, guest, 0, 0);
  if (stream < 0 || write((int)stream, argv[2], strlen(argv[2])) < 0) {
    perror("garble");
    return 1;
  }
  return 0;
}
