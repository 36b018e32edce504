#include "model/changes/change.h"

#include "lib/base/text.h"

namespace carrel {

std::string_view change_name(Change::Kind kind) {
  return std::array{"added", "modified", "deleted"}.at(std::to_underlying(kind));
}

ChangeSummary summarize(std::span<const Change> changes, size_t most) {
  ChangeSummary summary;
  for (const Change& change : changes) {
    ++(change.is_ignored                       ? summary.ignored
       : change.kind == Change::Kind::added    ? summary.added
       : change.kind == Change::Kind::modified ? summary.modified
                                               : summary.deleted);
    if (change.is_ignored) continue;
    summary.sensitive += change.is_sensitive ? 1 : 0;
    summary.listed.push_back(change);
  }
  std::ranges::stable_sort(summary.listed, {}, [](const Change& change) {
    return std::pair(change.kind != Change::Kind::deleted, !change.is_sensitive);
  });
  summary.listed.resize(std::min(most, summary.listed.size()));
  return summary;
}

std::string count_changes(const ChangeSummary& summary) {
  std::vector<std::string> parts;
  if (summary.deleted > 0) parts.push_back(concat(summary.deleted, " deleted"));
  if (summary.modified > 0) parts.push_back(concat(summary.modified, " modified"));
  if (summary.added > 0) parts.push_back(concat(summary.added, " added"));
  return concat(parts.empty() ? "no changes" : join(parts, ", "),
                summary.ignored > 0 ? concat(", besides ", summary.ignored, " ignored") : "");
}

std::vector<std::string> summary_lines(const ChangeSummary& summary) {
  const bool names_mounts = std::ranges::any_of(
      summary.listed, [&](const Change& each) { return each.mount != summary.listed[0].mount; });
  std::vector<std::string> lines;
  uint64_t unlisted_deletions = summary.deleted;
  for (const Change& change : summary.listed) {
    const std::string_view name = change_name(change.kind);
    unlisted_deletions -= change.kind == Change::Kind::deleted ? 1 : 0;
    lines.push_back(concat("  ", name, std::string(sizeof "modified" - name.size(), ' '),
                           printable(concat(names_mounts ? change.mount + "/" : "", change.path)),
                           change.is_sensitive ? "  (sensitive)" : ""));
  }
  if (summary.total() > summary.listed.size())
    lines.push_back(concat(
        "  and ", summary.total() - summary.listed.size(), " more",
        unlisted_deletions > 0 ? concat(", of which ", unlisted_deletions, " deleted") : ""));
  return lines;
}

}  // namespace carrel
