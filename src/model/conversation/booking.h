#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include "model/conversation/notice.h"
#include "model/environment/environment.h"
#include "model/policy/narrowing.h"

namespace carrel {

// The terms of a conversation that lasts until a time of its maker's choosing, however idle it is.
// The E2B API makes these. They hold at every frontend.
struct Booking {
  // The numbers of both are stored: add new members at the end.
  enum class State : uint8_t {
    running,
    // Its processes stand still.
    paused,
    // Paused without its processes, as was asked.
    stopped,
    // Only ever copied from.
    snapshot,
  };
  enum class AtEnd : uint8_t { remove, pause, stop };

  State state = State::running;
  AtEnd at_end = AtEnd::remove;
  bool resumes_on_use = false;
  int64_t started_ms = 0;
  int64_t end_ms = 0;
  // How long it was made for.
  int64_t term_ms = 0;

  // What its maker asked for. For a snapshot, its own name if it has one.
  std::string template_name;
  // In place of the environment's, unless it is empty.
  std::string image;
  // For a snapshot, the conversation that it was taken of.
  std::string source;
  std::vector<NamedText> metadata;
  std::vector<NamedText> variables;
  Narrowing narrowing;
  bool has_public_ports = true;
  // The Host that servers in the sandbox are shown, unless it is empty.
  std::string host_mask;

  // The tokens that have been given a pass to it, oldest first: each one's id, and a loss that it
  // has not heard of. That is apart from the notices, which any frontend may acknowledge.
  std::vector<NamedText> holders;
  // For any other token, until one has heard of it.
  std::string untold_loss;
  // The key under which its making may be repeated, and a hash of that request.
  std::string request_key;
  std::string request_hash;

  // The variables and the injected headers are stored only in this form.
  std::string sealed;
  bool is_unreadable = false;

  bool is_paused() const { return state == State::paused || state == State::stopped; }
  // Empty if there is none.
  const std::string& loss_for(const std::string& token) const;
  // About how much of the daemon's memory it takes.
  size_t weight() const;
};

// "running", "paused" or "snapshot".
std::string_view booking_state_name(const Booking& booking);

// Random, since whoever knows it can reach the sandbox's public ports. `entropy` is ten bytes.
std::string booking_id(std::string_view entropy, bool is_snapshot);
bool is_booking_id(std::string_view text);
// That, or a snapshot's. No other conversation is given such an id.
bool is_reserved_id(std::string_view text);

// Whether a call may have its sandbox, resuming it if need be.
Result<> check_usable(const Booking& booking, const std::string& id);
std::unexpected<Error> unreadable_booking();
std::unexpected<Error> no_such_sandbox(std::string_view id);
Booking after_loss(Booking booking, const NoticeText& notice_text);
bool is_loss_of_files(std::string_view loss);
// Makes it a holder if it is none.
Booking after_telling(Booking booking, const std::string& token);
// Its deadline is never brought forward.
Booking resumed(Booking booking, int64_t now_ms, int64_t term_ms);

}  // namespace carrel
