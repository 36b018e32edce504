#include "services/tools/upstream/stdio_peer.h"

#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel::tools {
namespace {

constexpr size_t kShownErrors = 600;

}  // namespace

void StdioPeer::transmit(std::shared_ptr<Outgoing> outgoing) {
  if (unsent_.size() > 2 * kLargestJson)
    return end({Code::tool_failed, "stopped reading its input", ""});
  unsent_ += json_text(outgoing->message);
  unsent_ += '\n';
  queued_.notify();
  if (!outgoing->message.contains("id")) outgoing->answer->give(json::object());
}

void StdioPeer::hang_up() {
  queued_.notify();
  release();
}

Task<> StdioPeer::keep_writing(std::shared_ptr<StdioPeer> self) {
  for (bool open = true; open && !self->ending();) {
    const std::string lines = std::exchange(self->unsent_, {});
    if (lines.empty()) {
      co_await self->queued_.wait();
    } else {
      open = co_await self->write(lines);
    }
  }
}

Task<> StdioPeer::take_output(std::string_view bytes) {
  const auto began = Clock::now();
  for (const Line& line : output_.feed(bytes)) {
    if (line.too_large)
      take_unreadable(line.id,
                      {Code::too_large, "gave an answer that is over the limit of 32 MiB", ""});
    if (!line.too_large) take_text(line.text);
  }
  return pace(began, bytes.size());
}

Task<> StdioPeer::take_errors(std::string_view bytes) {
  const auto began = Clock::now();
  if (!trim(bytes).empty()) log_line("an MCP server wrote to standard error", trim(bytes));
  last_errors_.append(bytes);
  return pace(began, bytes.size());
}

void StdioPeer::process_ended(std::string how) {
  end({Code::tool_failed, std::move(how), last_errors_.text(kShownErrors)});
}

}  // namespace carrel::tools
