#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include "model/conversation/notice.h"
#include "model/environment/environment.h"
#include "model/policy/narrowing.h"

namespace carrel {

// What a template gives to each sandbox that is made from it, besides its files and variables.
struct TemplateSettings {
  // The user and the directory of a command that names none. An empty directory is the user's home.
  bool is_root = false;
  std::string directory;
  // Together they are a service of the sandbox. Both are empty if it has none.
  std::string start_command;
  std::string ready_command;
  bool operator==(const TemplateSettings&) const = default;
};

// Starts the `template_name` of a build's own sandboxes and snapshots, which the SDKs never see.
inline constexpr std::string_view kHiddenMark = "#";

// The terms of a conversation that lasts until a deadline chosen by its creator, however idle it
// is. The E2B API creates bookings, and every frontend obeys them.
struct Booking {
  // The numeric values of State and AtEnd are stored: add new members at the end.
  enum class State : uint8_t {
    running,
    // The sandbox's processes are frozen.
    paused,
    // Paused with the sandbox's processes ended, as the caller asked.
    stopped,
    // The conversation is never run. It serves only as the source of copies.
    snapshot,
  };
  enum class AtEnd : uint8_t { remove, pause, stop };

  State state = State::running;
  AtEnd at_end = AtEnd::remove;
  bool resumes_on_use = false;
  int64_t started_ms = 0;
  int64_t end_ms = 0;
  // The duration that the creator asked for.
  int64_t term_ms = 0;

  // The template that the creator asked for. For a snapshot, the snapshot's name if it has one.
  std::string template_name;
  // If not empty, replaces the environment's image.
  std::string image;
  // For a snapshot, the conversation that the snapshot was taken of.
  std::string source;
  std::vector<NamedText> metadata;
  std::vector<NamedText> variables;
  TemplateSettings settings;
  // For a snapshot that a template's build made, the id of that build.
  std::string build_id;
  Narrowing narrowing;
  bool has_public_ports = true;
  // If not empty, the Host header that servers in the sandbox receive.
  std::string host_mask;

  // The tokens that have been given access to the sandbox, oldest first. `name` is a token's id,
  // and `value` is a loss that the token has not been told of yet. Losses are tracked apart from
  // the notices, because any frontend may acknowledge a notice.
  std::vector<NamedText> holders;
  // The loss to report to a token that is not in `holders`. Cleared once any token has been told.
  std::string untold_loss;
  // The idempotency key of the request that created the booking, and a hash of that request.
  std::string request_key;
  std::string request_hash;

  // The variables, the injected headers, `settings` and `build_id`, encrypted. They are stored only
  // in this form.
  std::string sealed;
  bool is_unreadable = false;

  bool is_paused() const { return state == State::paused || state == State::stopped; }
  bool is_hidden() const { return template_name.starts_with(kHiddenMark); }
  // Returns the loss that `token` has not been told of, or an empty string if there is none.
  const std::string& loss_for(const std::string& token) const;
  // Roughly how many bytes of the daemon's memory the booking takes.
  size_t weight() const;
};

// Returns "running", "paused" or "snapshot".
std::string_view booking_state_name(const Booking& booking);

// The id is random, because whoever knows it can reach the sandbox's public ports. `entropy` must
// be ten bytes.
std::string booking_id(std::string_view entropy, bool is_snapshot);
bool is_booking_id(std::string_view text);
// True for a booking's id or a snapshot's id. No other conversation is given such an id.
bool is_reserved_id(std::string_view text);

// Succeeds if a call may use the booking's sandbox: it is running, or it resumes on use.
Result<> check_usable(const Booking& booking, const std::string& id);
std::unexpected<Error> unreadable_booking();
std::unexpected<Error> no_such_sandbox(std::string_view id);
Booking after_loss(Booking booking, const NoticeText& notice_text);
bool is_loss_of_files(std::string_view loss);
// Records that `token` has been told of any loss, and makes it the newest holder.
Booking after_telling(Booking booking, const std::string& token);
// Returns the booking in the running state, with a deadline `term_ms` from now. A booking that was
// already running keeps its deadline if that is later.
Booking resumed(Booking booking, int64_t now_ms, int64_t term_ms);

}  // namespace carrel
