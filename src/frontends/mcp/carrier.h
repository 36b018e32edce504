#pragma once

#include "ipc/link.h"

namespace carrel::frontends::mcp {

// What carries the lines of one MCP connection.
class Carrier {
 public:
  Carrier() = default;
  Carrier(const Carrier&) = delete;
  Carrier& operator=(const Carrier&) = delete;
  virtual ~Carrier() = default;

  // Valid until the next call. Empty when the input has ended, and nothing if the client has gone.
  virtual Task<std::optional<std::string_view>> read() = 0;
  virtual Task<bool> write(std::string_view bytes) = 0;
  // Ends both.
  virtual void close() {}
};

// The CLI calls the daemon, whereas the daemon calls a guest, so `output` differs between them.
std::unique_ptr<Carrier> channel_carrier(std::shared_ptr<Channel> channel, wire::Stream output);
// The CLI's own standard input and output, which wait in `parcel`. That spares each message a way
// through the CLI.
Result<std::unique_ptr<Carrier>> direct_carrier(Loop& loop, const Fd& parcel);

// For both ways.
Result<std::unique_ptr<Carrier>> socket_carrier(Loop& loop, Fd socket);

}  // namespace carrel::frontends::mcp
