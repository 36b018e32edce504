#pragma once

#include "lib/json/line_reader.h"
#include "model/text/stderr_tail.h"
#include "services/tools/upstream/peer.h"

namespace carrel::tools {

// An MCP server that runs as a process, and exchanges one message per line.
class StdioPeer : public Peer {
 public:
  StdioPeer(Loop& loop, std::string key) : Peer(loop, std::move(key)), queued_(loop) {}

 protected:
  // False if the process no longer reads.
  virtual Task<bool> write(std::string_view bytes) = 0;
  virtual void release() = 0;

  static Task<> keep_writing(std::shared_ptr<StdioPeer> self);
  Task<> take_output(std::string_view bytes);
  Task<> take_errors(std::string_view bytes);
  // `how` is worded to follow "the server".
  void process_ended(std::string how);

 private:
  void transmit(std::shared_ptr<Outgoing> outgoing) final;
  void hang_up() final;

  LineReader output_;
  StderrTail last_errors_;
  // Callers never wait for the pipe, so a server that does not read cannot delay a timeout.
  std::string unsent_;
  Event queued_;
};

}  // namespace carrel::tools
