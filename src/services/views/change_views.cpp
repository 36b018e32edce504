#include "services/views/change_views.h"

#include "lib/base/text.h"

namespace carrel {

json::array changes_json(std::span<const Change> changes) {
  json::array list;
  for (const Change& change : changes) {
    list.push_back(
        json::object{{"path", is_utf8(change.path) ? change.path : printable(change.path)},
                     {"change", change_name(change.kind)},
                     {"ignored", change.is_ignored},
                     {"sensitive", change.is_sensitive},
                     {"mount", to_utf8(change.mount)}});
  }
  return list;
}

json::object change_summary_json(std::span<const Change> changes) {
  const ChangeSummary summary = summarize(changes, 100);
  return {{"added", summary.added},         {"modified", summary.modified},
          {"deleted", summary.deleted},     {"ignored", summary.ignored},
          {"sensitive", summary.sensitive}, {"files", changes_json(summary.listed)}};
}

ChangeSummary change_summary_of(const json::object& summary, size_t most) {
  ChangeSummary read{count_at(&summary, "added"), count_at(&summary, "modified"),
                     count_at(&summary, "deleted"), count_at(&summary, "ignored"),
                     count_at(&summary, "sensitive")};
  for (const json::value& each : summary.at("files").as_array()) {
    if (read.listed.size() == most) break;
    const json::object* file = each.if_object();
    const std::string kind = text_at(file, "change");
    read.listed.push_back({.mount = text_at(file, "mount"),
                           .path = text_at(file, "path"),
                           .kind = kind == "added"     ? Change::Kind::added
                                   : kind == "deleted" ? Change::Kind::deleted
                                                       : Change::Kind::modified,
                           .is_sensitive = flag_at(file, "sensitive")});
  }
  return read;
}

std::string diffstat(std::span<const Change> changes) {
  const ChangeSummary summary = summarize(changes, SIZE_MAX);
  const std::vector<std::string> lines = summary_lines(summary);
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Change& change = summary.listed[i];
    text += concat(lines[i].substr(2), change.lines_added + change.lines_removed > 0 ? " " : "",
                   change.lines_added > 0 ? concat(" +", change.lines_added) : "",
                   change.lines_removed > 0 ? concat(" -", change.lines_removed) : "", "\n");
  }
  return concat(text, count_changes(summary), "\n");
}

}  // namespace carrel
