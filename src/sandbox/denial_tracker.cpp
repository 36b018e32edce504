#include "sandbox/denial_tracker.h"

#include <climits>

#include "lib/base/files.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/policy/zones.h"

namespace carrel {
namespace {

constexpr size_t kMostInOneCall = 64;
constexpr size_t kMostFolders = 1024;

}  // namespace

void DenialTracker::begin(uint32_t channel, std::string id, bool is_command, bool outside_turn) {
  sum_up(std::exchange(between_, {}));
  open_[channel] = {std::move(id), is_command, outside_turn};
}

Denials DenialTracker::end(uint32_t channel) {
  auto entry = open_.extract(channel);
  if (entry.empty()) return {};
  sum_up(entry.mapped());
  return std::move(entry.mapped().denials);
}

Denials DenialTracker::take(uint32_t channel) {
  const auto found = open_.find(channel);
  if (found == open_.end()) return {};
  Tally& tally = found->second;
  sum_up(tally);
  return std::exchange(tally, {tally.id, tally.is_command, tally.outside_turn}).denials;
}

void DenialTracker::sum_up(const Tally& tally) {
  const uint64_t failures = tally.failure_count - tally.failures.size();
  if (tally.denials.unlisted == 0 && failures == 0) return;
  write(tally, "unlisted",
        Details()
            .add("call", tally.id)
            .add("denials", tally.denials.unlisted)
            .add("blocks", tally.denials.unlisted_block)
            .add("failed_connections", failures));
}

std::vector<DenialTracker::Tally*> DenialTracker::tallies_for(uint32_t origin) {
  if (open_.contains(origin)) return {&open_.at(origin)};
  std::vector<Tally*> running;
  for (auto& [channel, tally] : open_) {
    if (tally.is_command) running.push_back(&tally);
  }
  if (running.empty()) running.push_back(&between_);
  return running;
}

void DenialTracker::record(uint32_t origin, Denial denial, bool is_folder) {
  denial.target = masked_data(std::string_view(denial.target).substr(0, PATH_MAX));
  denial.remedy = masked_data(std::string_view(denial.remedy).substr(0, PATH_MAX));
  if (folders_.size() >= kMostFolders) folders_.clear();
  folders_.erase(denial.target);
  if (is_folder) folders_.insert(denial.target);
  for (Tally* tally : tallies_for(origin)) {
    const bool is_new = tally->denials.add(denial, kMostInOneCall);
    if (is_new) write(*tally, "denial", denial_details(denial, tally->id));
    if (tally->tell && (is_new || tally->tells_repeats)) tally->tell(denial);
  }
}

void DenialTracker::add_refusal(uint32_t origin, const Denial& denial) {
  for (Tally* tally : tallies_for(origin)) tally->denials.add(denial, kMostInOneCall);
}

void DenialTracker::resolve_call(const std::string& tool, const std::string& subject) {
  for (auto& [channel, tally] : open_) tally.denials.resolve_call(tool, subject);
}

void DenialTracker::write(const Tally& tally, std::string_view type, const Details& details) {
  tally.outside_turn ? event_log_.record(key_, type, details)
                     : event_log_.record_shared(key_, type, details);
}

Details denial_details(const Denial& denial, const std::string& call) {
  Details details;
  details.add("kind", denial_kind_name(denial.kind))
      .add("target", denial.target)
      .add("quiet", denial.quiet)
      .add("requested", denial.was_requested)
      .add("remedy", denial.remedy)
      .add("call", call);
  return denial.subject.empty() ? details : details.add("subject", denial.subject);
}

void DenialTracker::record_failure(uint32_t origin, const Address& place, const Error& error) {
  Tally& tally = *tallies_for(origin).front();
  ++tally.failure_count;
  if (tally.failures.size() >= kMostInOneCall ||
      !tally.failures.insert(place.text() + error.message).second)
    return;
  write(tally, "connection_failed",
        Details()
            .add("target", place.text())
            .add("error", error.message)
            .add("hint", error.hint)
            .add("call", tally.id));
  tally.denials.failures.push_back(
      masked(concat("the connection to ", place.text(), " was allowed, and failed: ", error.message,
                    error.hint.empty() ? "" : "; ", error.hint)));
}

void DenialTracker::record_remark(uint32_t origin, std::string text) {
  Tally& tally = *tallies_for(origin).front();
  std::vector<std::string>& lines = tally.denials.failures;
  text = masked(text);
  if (lines.size() < kMostInOneCall && std::ranges::count(lines, text) == 0)
    lines.push_back(std::move(text));
}

void DenialTracker::record_approval(const Addition& approved, const Boundary& after,
                                    const Details& details) {
  const DenialKind kind = approved.denial_kind();
  std::vector<std::string> still_shut;
  for (const Zone& zone : kind == DenialKind::path ? zones_of(after.mounts) : std::vector<Zone>()) {
    if (zone.access != Access::writable && !zone.is_mount &&
        is_within(zone.path, plain_path(approved.target)))
      still_shut.push_back(zone.path);
  }
  for (const HostMount& mount : after.mounts) {
    for (const std::string& path : git_paths_kept_shut(mount)) {
      const std::string shut = resolve_against(mount.target, path);
      if (kind == DenialKind::path && is_within(shut, plain_path(approved.target)))
        still_shut.push_back(shut);
    }
  }
  between_.denials.resolve(kind, approved.target, still_shut);
  for (auto& [channel, tally] : open_) tally.denials.resolve(kind, approved.target, still_shut);
  event_log_.record_shared(key_, "widened",
                           Details()
                               .add("kind", denial_kind_name(kind))
                               .add("target", approved.target)
                               .add("except", join(still_shut, "\n"))
                               .append(details));
}

}  // namespace carrel
