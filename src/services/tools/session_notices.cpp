#include "services/tools/session_notices.h"

#include <utility>
#include "lib/base/system.h"

namespace carrel::tools {

void SessionNotices::start_empty() {
  remarks_.emplace_back(
      "This connection's sandbox is new and empty. Files, packages and processes from any earlier "
      "session are not here, whatever the transcript says.");
}

void SessionNotices::meet_loss(Reason loss) {
  if (loss == Reason::sandbox_reset || !met_) met_ = Lost{loss, generation_.value_or(0)};
}

void SessionNotices::use_sandbox(int64_t generation, std::vector<Notice> for_model,
                                 std::vector<Notice> for_user) {
  generation_ = generation;
  unstored_.insert(unstored_.end(), for_model.begin(), for_model.end());
  for_user_.insert(for_user_.end(), for_user.begin(), for_user.end());
}

void SessionNotices::miss_servers(const std::map<std::string, std::string>& missing) {
  std::erase_if(missed_, [&](const std::string& name) { return !missing.contains(name); });
  // Drop undelivered notices about servers that have come back.
  for (std::vector<Notice>* notices : {&unstored_, &for_user_})
    std::erase_if(*notices, [&](const Notice& notice) {
      return notice.id.contains('*') &&
             !missed_.contains(notice.id.substr(0, notice.id.find('*') + 1));
    });
  for (const auto& [name, reason] : missing) {
    if (!missed_.insert(name).second) continue;
    for (Notice& notice : add_notices({}, server_missing(name, reason), 0, name + random_id()))
      (notice.audience == Audience::model ? unstored_ : for_user_).push_back(std::move(notice));
  }
}

ResultPreamble SessionNotices::take(std::vector<Notice> pending) {
  ResultPreamble preamble;
  pending.insert(pending.end(), unstored_.begin(), unstored_.end());
  for (const Notice& notice : pending) {
    if (!delivered_.insert(notice.id).second) continue;
    preamble.notices.push_back(notice);
    if (notice.reason != Reason::sandbox_reset && notice.reason != Reason::sandbox_restarted)
      continue;
    const bool stands = told_ == Reason::sandbox_reset && notice.reason != Reason::sandbox_reset;
    // A loss from before this session used any sandbox does not explain a loss that the session
    // finds later.
    if (!stands && generation_ && notice.generation >= (met_ ? met_->generation : *generation_))
      told_ = notice.reason;
  }
  // Report the loss here if no stored notice did. That happens for a throwaway sandbox, for a
  // removed conversation, and when another session took the notice.
  if (const auto met = std::exchange(met_, std::nullopt)) {
    const auto told = std::exchange(told_, std::nullopt);
    if (told != met->loss && told != Reason::sandbox_reset) {
      constexpr std::string_view kCause = "the earlier sandbox is gone";
      remarks_.push_back((met->loss == Reason::sandbox_reset
                              ? reset_because(kCause)
                              : restarted_because(kCause, is_rented_))
                             .for_model);
    }
  }
  preamble.remarks = std::exchange(remarks_, {});
  // Every remark is about lost files, so add that mounted folders are kept.
  for (std::string& remark : preamble.remarks) {
    if (!remark.ends_with(of_mounts_)) remark += of_mounts_;
  }
  return preamble;
}

void SessionNotices::put_back(const ResultPreamble& preamble) {
  for (const Notice& notice : preamble.notices) delivered_.erase(notice.id);
  remarks_.insert(remarks_.begin(), preamble.remarks.begin(), preamble.remarks.end());
}

ResultPreamble SessionNotices::glimpse(const ResultPreamble& preamble) {
  put_back(preamble);
  ResultPreamble fresh = preamble;
  std::erase_if(fresh.notices,
                [&](const Notice& notice) { return !glimpsed_.insert(notice.id).second; });
  std::erase_if(fresh.remarks,
                [&](const std::string& remark) { return !glimpsed_.insert(remark).second; });
  return fresh;
}

}  // namespace carrel::tools
