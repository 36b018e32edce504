#pragma once

#include <netinet/in.h>

#include "lib/base/fd.h"

namespace carrel {

struct LoopbackOptions {
  // Zero picks a free port.
  uint16_t port = 0;
  // SO_REUSEADDR
  bool reuses_address = false;
  // TCP_NODELAY, which accepted connections inherit.
  bool sends_at_once = false;
};

// Returns a non-blocking TCP listener on 127.0.0.1. On failure, returns an empty Fd and sets errno.
Fd listen_on_loopback(const LoopbackOptions& options);

// The address that an IPv4 socket is bound to. It is all zeros on failure.
sockaddr_in local_address_of(const Fd& socket);

}  // namespace carrel
