#include "model/text/docker_ignore.h"

#include <fnmatch.h>

#include "lib/base/text.h"
#include "model/policy/mounts.h"

namespace carrel {
namespace {

struct Match {
  // The pattern matches the path, or a folder above it.
  bool is_whole = false;
  // It could match something beneath the path.
  bool is_open = false;
};

Match match_parts(const std::vector<std::string>& pattern, std::string_view path) {
  // For each part of the pattern, whether the names so far can lead up to it.
  std::vector<bool> reached(pattern.size() + 1);
  const auto reach = [&](std::vector<bool>& set, size_t index) {
    for (set[index] = true; index + 1 < pattern.size() && pattern[index] == "**";)
      set[++index] = true;
  };
  reach(reached, 0);
  for (const std::string_view name : split(path, '/')) {
    std::vector<bool> next(reached.size());
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (!reached[i]) continue;
      if (pattern[i] == "**") reach(next, i);
      if (::fnmatch(pattern[i].c_str(), std::string(name).c_str(), 0) == 0) reach(next, i + 1);
    }
    if (next.back()) return {true, true};
    reached = std::move(next);
  }
  return {false, std::ranges::count(reached, true) > 0};
}

}  // namespace

DockerIgnore::DockerIgnore(std::string_view text) {
  text = without_byte_order_mark(text);
  for (std::string_view line : split(text, '\n')) {
    if (line.starts_with('#') || trim(line).empty()) continue;
    line = trim(line);
    Rule rule{.is_exception = line.starts_with('!')};
    const std::string path = plain_path(concat("/", trim(line.substr(rule.is_exception ? 1 : 0))));
    for (const std::string_view part : split(path, '/')) {
      // Docker lets the stars of **.log cross folders too.
      if (part.starts_with("**") && part != "**") rule.parts.emplace_back("**");
      rule.parts.emplace_back(part);
    }
    if (!rule.parts.empty()) rules_.push_back(std::move(rule));
  }
}

bool DockerIgnore::excludes(std::string_view path) const {
  const auto last = std::find_if(rules_.rbegin(), rules_.rend(), [&](const Rule& rule) {
    return match_parts(rule.parts, path).is_whole;
  });
  return last != rules_.rend() && !last->is_exception;
}

bool DockerIgnore::may_include_within(std::string_view folder) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.is_exception && match_parts(rule.parts, folder).is_open;
  });
}

}  // namespace carrel
