#pragma once

#include <map>

#include "ipc/link.h"
#include "lib/async/pacer.h"
#include "lib/async/promise.h"
#include "lib/json/line_reader.h"
#include "lib/json/rpc.h"
#include "model/text/stderr_tail.h"

namespace carrel::turns {

// JSON-RPC with a harness's process, one message per line. An error's message is worded to follow
// "the harness".
class AcpLink : public std::enable_shared_from_this<AcpLink> {
 public:
  using Answer = std::shared_ptr<Promise<Result<json::object>>>;
  struct Listener {
    std::function<void(const json::object& update)> on_update;
    // An answer has come, or the link has ended.
    std::function<void()> on_change;
  };

  static std::shared_ptr<AcpLink> start(Loop& loop, std::shared_ptr<Channel> process);
  AcpLink(Loop& loop, std::shared_ptr<Channel> process)
      : loop_(loop), process_(std::move(process)), writing_(loop), pacer_(loop) {}

  void listen(Listener listener) { listener_ = std::move(listener); }
  Answer request(std::string_view method, json::object params);
  void notify(std::string_view method, json::object params);
  // Ends the process, and all that it has started.
  void end(std::string cause);

  const std::optional<std::string>& ending() const { return ending_; }
  std::string stderr_tail() const;
  Clock::duration silence() const { return Clock::now() - heard_; }
  uint32_t channel() const { return process_->id(); }

 private:
  static Task<> read(std::shared_ptr<AcpLink> self);
  static Task<> write(std::shared_ptr<AcpLink> self, std::string line);
  Task<> take_output(const wire::Frame* frame);
  void take(const Line& line);
  void take_answer(json::object& message);
  void send(const json::value& message);

  Loop& loop_;
  std::shared_ptr<Channel> process_;
  Listener listener_;
  LineReader lines_;
  StderrTail errors_;
  int64_t last_id_ = 0;
  std::map<int64_t, Answer> open_;
  std::optional<std::string> ending_;
  Clock::time_point heard_ = Clock::now();
  size_t unsent_ = 0;
  Mutex writing_;
  Pacer pacer_;
};

}  // namespace carrel::turns
