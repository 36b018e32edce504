#include "backends/namespaces/git_surveys.h"

#include "ipc/content_job.h"
#include "lib/base/text.h"
#include "overlays/entry.h"

namespace carrel::local {
namespace {

constexpr size_t kMostKeptSurveys = 256;
// Git's settings can include files that are not watched.
constexpr auto kLongestKept = std::chrono::minutes(1);

// Describes the paths as they are. The text matches no other if one has changed since `since_ns`.
std::string stamps_of(std::span<const std::string> paths, bool counts_entries,
                      uint64_t since_ns = UINT64_MAX) {
  std::string stamps;
  for (const std::string& path : paths) {
    struct stat status{};
    ::stat(path.c_str(), &status);
    const uint64_t changed =
        S_ISDIR(status.st_mode) && !counts_entries ? 0 : overlays::nanoseconds_of(status.st_ctim);
    if (changed >= since_ns) return "changing";
    stamps += concat(status.st_ino, " ", changed, "\n");
  }
  return stamps;
}

}  // namespace

Task<Result<GitSurvey>> GitSurveys::find(HostMount mount, bool is_attached, Worker* thread) {
  const wire::ContentCall call = wire::SurveyGit{{.source = mount.source,
                                                  .target = mount.target,
                                                  .mode = mount.mode,
                                                  .protects_git = mount.protects_git,
                                                  .is_project = mount.is_project}};
  const std::string key = wire::encode(call);
  if (const std::shared_ptr<const Kept> kept = kept_.contains(key) ? kept_.at(key) : nullptr;
      kept && Clock::now() - kept->made < kLongestKept) {
    const auto job = [&] {
      // A project may have a new file of secrets in any folder.
      return stamps_of(kept->survey.watched, false) == kept->watched &&
             ((is_attached && !mount.is_project) ||
              stamps_of(kept->survey.searched, true) == kept->searched);
    };
    const bool holds = co_await thread->run(job);
    if (holds) co_return kept->survey;
  }
  timespec began{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &began);
  CARREL_CO_TRY(const GitSurvey survey, co_await ask_content<GitSurvey>(&loop_, call, folder_, ""));
  const auto job = [&] {
    const uint64_t since = overlays::nanoseconds_of(began);
    return std::make_shared<Kept>(survey, stamps_of(survey.watched, false, since),
                                  stamps_of(survey.searched, true, since), Clock::now());
  };
  std::shared_ptr<const Kept> made = co_await thread->run(job);
  if (kept_.size() >= kMostKeptSurveys) kept_.clear();
  kept_[key] = std::move(made);
  co_return survey;
}

}  // namespace carrel::local
