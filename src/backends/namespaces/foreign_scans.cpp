#include "backends/namespaces/foreign_scans.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"

namespace carrel::local {
namespace {

constexpr size_t kMostScans = 256;
constexpr size_t kDeepestScan = 64;
constexpr auto kLongestWaitForScan = std::chrono::milliseconds(500);
constexpr auto kScanInterval = std::chrono::minutes(1);

// A change needs a copy of each folder above it too.
bool finds_foreign_file(const Fd& folder, bool is_in_foreign, size_t depth,
                        const std::atomic<bool>& is_closing) {
  for (const std::string& name :
       list_directory(folder.get()).value_or(std::vector<std::string>())) {
    struct stat status{};
    if (is_closing) return false;
    if (::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        S_ISLNK(status.st_mode))
      continue;
    const bool is_foreign =
        is_in_foreign || status.st_uid != ::geteuid() || status.st_gid != ::getegid();
    if (is_foreign &&
        (status.st_uid == ::geteuid() || ::faccessat(folder.get(), name.c_str(), W_OK, 0) == 0))
      return true;
    if (!S_ISDIR(status.st_mode) || depth == kDeepestScan) continue;
    const Result<Fd> inner = open_at(folder.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (inner && finds_foreign_file(*inner, is_foreign, depth + 1, is_closing)) return true;
  }
  return false;
}

}  // namespace

struct ForeignScans::Scan {
  Event ended;
  Clock::time_point due;
  std::optional<bool> found;
  Clock::time_point awaited_until = Clock::now() + kLongestWaitForScan;
};

Task<bool> ForeignScans::has_foreign_files(std::string source) {
  if (scans_.size() >= kMostScans && !scans_.contains(source)) scans_.clear();
  std::shared_ptr<Scan>& kept = scans_[source];
  if (!kept) kept = std::make_shared<Scan>(Event(loop_));
  const std::shared_ptr<Scan> scan = kept;
  if (Clock::now() >= scan->due) {
    scan->due = Clock::time_point::max();
    worker_.post([this, scan, source] {
      const Result<Fd> top = open_path(source, O_RDONLY | O_DIRECTORY);
      const bool found = top && finds_foreign_file(*top, false, 0, is_closing_);
      loop_.post([scan, found] {
        scan->found = found;
        scan->due = Clock::now() + kScanInterval;
        scan->ended.notify();
      });
    });
  }
  if (!scan->found && Clock::now() < scan->awaited_until)
    co_await scan->ended.wait_until(scan->awaited_until);
  co_return scan->found.value_or(false);
}

}  // namespace carrel::local
