#include "services/builds/build_history.h"

#include "lib/base/system.h"

namespace carrel::builds {
namespace {

constexpr size_t kMostKeptBuilds = 20;
constexpr size_t kLongestBuildLog = size_t{256} << 10U;

}  // namespace

void BuildRecord::add_output(std::string_view text) {
  log += text;
  if (log.size() <= kLongestBuildLog) return;
  // Dropping more than the excess spares the next pieces a move of the whole log.
  const size_t dropped = log.size() - (kLongestBuildLog * 3 / 4);
  log.erase(0, dropped);
  skipped_bytes += dropped;
}

std::shared_ptr<BuildRecord> BuildHistory::begin(std::string name) {
  if (records_.size() == kMostKeptBuilds) records_.pop_back();
  records_.push_front(std::make_shared<BuildRecord>(
      BuildRecord{random_id(), std::move(name), unix_milliseconds()}));
  return records_.front();
}

}  // namespace carrel::builds
