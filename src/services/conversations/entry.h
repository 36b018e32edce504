#pragma once

#include <variant>
#include "sandbox/live_sandbox.h"

namespace carrel {

// What the daemon holds in memory of one conversation. Change it only under its ConversationLock.
struct ConversationEntry {
  struct NoSandbox {};
  struct Starting {};
  // The row as it was before a start; nullopt if the start created the conversation.
  struct BeforeStart {
    std::optional<Conversation> row;
  };
  // The sandbox may have died since it started. The next ConversationRegistry::lock() detects that.
  struct Started {
    std::shared_ptr<LiveSandbox> sandbox;
    size_t open_handles = 0;
    // Set until a second caller uses the sandbox. See Lifecycle::undo_start().
    std::optional<BeforeStart> before;
  };

  explicit ConversationEntry(Loop& loop) : mutex(loop) {}

  Started* started() { return std::get_if<Started>(&state); }
  // Null if there is none.
  std::shared_ptr<LiveSandbox> sandbox() const {
    const auto* held = std::get_if<Started>(&state);
    return held != nullptr ? held->sandbox : nullptr;
  }
  bool is_alive() const { return sandbox() && sandbox()->alive(); }
  bool is_busy() const { return sandbox() && std::get<Started>(state).open_handles > 0; }
  // The row says that a sandbox runs and none does, so a notice of its end is owed.
  bool owes_notice() const {
    return row && row->awake && !is_alive() && !std::holds_alternative<Starting>(state);
  }
  // Whether its sandbox may be put to sleep to make room for another.
  bool is_evictable() const {
    return is_alive() && !is_busy() &&
           !(row->booking && row->booking->state == Booking::State::running);
  }
  std::string cause_of_end(const std::string& otherwise) const {
    return sandbox() ? sandbox()->ended_because().value_or(otherwise) : otherwise;
  }
  // Returns when no process of the sandbox is left.
  Task<> end_sandbox(std::string cause) {
    const std::shared_ptr<LiveSandbox> ending = sandbox();
    state = NoSandbox{};
    if (ending) co_await ending->end(std::move(cause));
  }

  Mutex mutex;
  // Nothing if the conversation does not exist, or has not been loaded.
  std::optional<Conversation> row;
  std::variant<NoSandbox, Starting, Started> state;
  bool is_cached = false;
};

}  // namespace carrel
