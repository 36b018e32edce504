#pragma once

#include <optional>
#include <set>

#include <map>
#include "model/conversation/notice.h"

namespace carrel::tools {

// Messages for the model that go at the start of a tool result.
struct ResultPreamble {
  // Acknowledge these after the result has been written.
  std::vector<Notice> notices;
  // Messages that concern only this session.
  std::vector<std::string> remarks;
};

// Tracks which notices one session has delivered to its model, and which are still due.
class SessionNotices {
 public:
  // Tells the model that the sandbox is new, because the client may be resuming a transcript that
  // describes the files of an earlier connection.
  void start_empty();
  void mind_mounts(std::span<const HostMount> mounts) {
    of_mounts_ = mounts.empty()                         ? ""
                 : has_mount(mounts, MountMode::review) ? kOnlyHostStays
                                                        : kMountsStay;
  }
  void mind_provider(bool is_rented) { is_rented_ = is_rented; }
  // Records that the sandbox which the session last used is gone.
  void meet_loss(Reason loss);
  // Records the sandbox now in use, and queues those of its notices that are not in the database.
  void use_sandbox(int64_t generation, std::vector<Notice> for_model, std::vector<Notice> for_user);
  // `missing` maps KEY_* to the reason, for each server that a listing left out. Each outage is
  // reported once.
  void miss_servers(const std::map<std::string, std::string>& missing);

  ResultPreamble take(std::vector<Notice> pending);
  void put_back(const ResultPreamble& preamble);
  // For a result of which the client may show the model only the tool's own part. Puts `preamble`
  // back, to be delivered again, and returns the items that no such result has carried yet.
  ResultPreamble glimpse(const ResultPreamble& preamble);
  std::vector<Notice> take_for_user() { return std::exchange(for_user_, {}); }

 private:
  struct Lost {
    Reason loss;
    int64_t generation;
  };

  std::optional<int64_t> generation_;
  std::vector<std::string> remarks_;
  std::vector<Notice> unstored_;
  std::vector<Notice> for_user_;
  std::set<std::string> missed_;
  std::string_view of_mounts_;
  bool is_rented_ = false;
  std::set<std::string> delivered_;
  std::set<std::string> glimpsed_;
  // `met_` is a loss of the sandbox that this session has found. `told_` is the last loss that a
  // stored notice reported to it.
  std::optional<Lost> met_;
  std::optional<Reason> told_;
};

}  // namespace carrel::tools
