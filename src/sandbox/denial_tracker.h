#pragma once

#include <set>

#include <functional>
#include "events/event_log.h"

namespace carrel {

// `call` names the command, file call or request that met the denial.
Details denial_details(const Denial& denial, const std::string& call);

// One sandbox's denials: each goes into the audit trail, and into the results of the calls during
// which it happened.
class DenialTracker {
 public:
  DenialTracker(EventLog& event_log, ConversationKey key)
      : event_log_(event_log), key_(std::move(key)) {}

  // `id` names the call in the audit trail. If `outside_turn` is true, the call's denials are
  // logged but do not block the running turn.
  void begin(uint32_t channel, std::string id, bool is_command, bool outside_turn);
  Denials end(uint32_t channel);
  // `tell` gets each new denial of that call as it happens, or with `repeats` every denial.
  void follow(uint32_t channel, std::function<void(const Denial&)> tell, bool repeats = false) {
    const auto found = open_.find(channel);
    if (found == open_.end()) return;
    found->second.tell = std::move(tell);
    found->second.tells_repeats = repeats;
  }
  // Returns and clears the denials of a call that is still running.
  Denials take(uint32_t channel);

  // Attributes a denial to the call `origin`, whose process met it. If that call has ended or is
  // unknown, the denial goes to every running command.
  void record(uint32_t origin, Denial denial, bool is_folder = false);
  // Records that an allowed connection failed. This is not a denial.
  void record_failure(uint32_t origin, const Address& place, const Error& error);
  // Tells of something that a connection went without, such as a header.
  void record_remark(uint32_t origin, std::string text);
  // Counts a denied request, which is already in the audit trail, for the command that made it.
  void add_refusal(uint32_t origin, const Denial& denial);
  void resolve_call(const std::string& tool, const std::string& subject);
  void record_approval(const Addition& approved, const Boundary& after, const Details& details);

  // Whether the last denial at `path` was an attempt to create a folder.
  bool wanted_folder(const std::string& path) const { return folders_.contains(path); }

 private:
  struct Tally {
    std::string id;
    bool is_command = false;
    bool outside_turn = false;
    Denials denials;
    std::set<std::string> failures;
    uint64_t failure_count = 0;
    std::function<void(const Denial&)> tell;
    bool tells_repeats = false;
  };

  std::vector<Tally*> tallies_for(uint32_t origin);

  void write(const Tally& tally, std::string_view type, const Details& details);
  void sum_up(const Tally& tally);

  EventLog& event_log_;
  ConversationKey key_;
  std::map<uint32_t, Tally> open_;
  // The denials of background processes since the last call began.
  Tally between_;
  std::set<std::string> folders_;
};

}  // namespace carrel
