#include "tools/newsdesk.h"

#include <utility>

namespace carrel::tools {

void Newsdesk::start_empty() {
  remarks_.emplace_back(
      "This connection's sandbox is new and empty. Files, packages and processes from any earlier "
      "session are not here, whatever the transcript says.");
}

void Newsdesk::meet_loss(Reason loss) {
  if (loss == Reason::sandbox_reset || !met_) met_ = Lost{loss, generation_.value_or(0)};
}

void Newsdesk::use_sandbox(int64_t generation, std::vector<Notice> for_model,
                           std::vector<Notice> for_user) {
  generation_ = generation;
  unstored_ = std::move(for_model);
  for_user_ = std::move(for_user);
}

News Newsdesk::take(const std::vector<Notice>& pending) {
  News news;
  for (const Notice& notice : pending.empty() ? unstored_ : pending) {
    if (!delivered_.insert(notice.id).second) continue;
    news.notices.push_back(notice);
    if (notice.reason != Reason::sandbox_reset && notice.reason != Reason::sandbox_restarted)
      continue;
    const bool stands = told_ == Reason::sandbox_reset && notice.reason != Reason::sandbox_reset;
    // A loss from before this session used any sandbox explains none that it meets later.
    if (!stands && generation_ && notice.generation >= (met_ ? met_->generation : *generation_))
      told_ = notice.reason;
  }
  // No stored notice covers a throwaway or a removed conversation, or one that another session
  // took.
  if (const auto met = std::exchange(met_, std::nullopt)) {
    const auto told = std::exchange(told_, std::nullopt);
    if (told != met->loss && told != Reason::sandbox_reset) {
      const auto because = met->loss == Reason::sandbox_reset ? reset_because : restarted_because;
      remarks_.push_back(because("the earlier sandbox is gone").for_model);
    }
  }
  news.remarks = std::exchange(remarks_, {});
  // Each is about files that are gone.
  for (std::string& remark : news.remarks) {
    if (has_mounts_ && !remark.ends_with(kMountsStay)) remark += kMountsStay;
  }
  return news;
}

void Newsdesk::put_back(const News& news) {
  for (const Notice& notice : news.notices) delivered_.erase(notice.id);
  remarks_.insert(remarks_.begin(), news.remarks.begin(), news.remarks.end());
}

News Newsdesk::glimpse(const News& news) {
  put_back(news);
  News fresh = news;
  std::erase_if(fresh.notices,
                [&](const Notice& notice) { return !glimpsed_.insert(notice.id).second; });
  std::erase_if(fresh.remarks,
                [&](const std::string& remark) { return !glimpsed_.insert(remark).second; });
  return fresh;
}

}  // namespace carrel::tools
