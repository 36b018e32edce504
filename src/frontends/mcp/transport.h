#pragma once

#include "ipc/link.h"

namespace carrel::frontends::mcp {

// The transport of one MCP connection.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  // Returns the next bytes, which are valid until the next call. They are empty at the end of the
  // input, and nullopt if the client has gone.
  virtual Task<std::optional<std::string_view>> read() = 0;
  virtual Task<bool> write(std::string_view bytes) = 0;
  // Ends both reading and writing.
  virtual void close() {}
};

// The CLI calls the daemon, whereas the daemon calls a guest, so `output` differs between them.
std::unique_ptr<Transport> channel_transport(std::shared_ptr<Channel> channel, wire::Stream output);
// Uses the CLI's own standard input and output, whose descriptors are received from the socket
// `parcel`. Messages then need not pass through the CLI.
Result<std::unique_ptr<Transport>> direct_transport(Loop& loop, const Fd& parcel);

// Reads from and writes to one socket.
Result<std::unique_ptr<Transport>> socket_transport(Loop& loop, Fd socket);

}  // namespace carrel::frontends::mcp
