#pragma once

#include <optional>
#include <set>

#include <map>
#include "model/conversation/notice.h"

namespace carrel::tools {

// What must lead a tool result.
struct News {
  // To be acknowledged once they have been written.
  std::vector<Notice> notices;
  // What concerns this session alone.
  std::vector<std::string> remarks;
};

// What one session has told its model, and has yet to.
class SessionNotices {
 public:
  // The client may be resuming a transcript that describes the files of an earlier connection.
  void start_empty();
  void mind_mounts(bool has_mounts) { has_mounts_ = has_mounts; }
  void mind_provider(bool is_rented) { is_rented_ = is_rented; }
  // The session finds that the sandbox which it last used has gone.
  void meet_loss(Reason loss);
  // With the notices that are stored nowhere.
  void use_sandbox(int64_t generation, std::vector<Notice> for_model, std::vector<Notice> for_user);
  // Those that a listing has left out, as KEY_* with the reason. Each is told once while it lasts.
  void miss_servers(const std::map<std::string, std::string>& missing);

  News take(std::vector<Notice> pending);
  void put_back(const News& news);
  // For a result of which the model may be shown only a part that is not ours. The news stays to be
  // told again, and this returns what has not led such a result before.
  News glimpse(const News& news);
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
  bool has_mounts_ = false;
  bool is_rented_ = false;
  std::set<std::string> delivered_;
  std::set<std::string> glimpsed_;
  // A loss that this session has met, and the last one that a stored notice has told it of.
  std::optional<Lost> met_;
  std::optional<Reason> told_;
};

}  // namespace carrel::tools
