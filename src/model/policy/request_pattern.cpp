#include "model/policy/request_pattern.h"

#include <fnmatch.h>

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kLongestRequestPath = 8192;

// What is special in a glob is escaped, so that a path can stand for itself in one.
std::string normal_segment(std::string_view segment) {
  std::string normal;
  for (const char& letter : percent_decoded(segment)) {
    const bool is_plain =
        letter > ' ' && letter <= '~' && !std::string_view("%/\\*?[]#").contains(letter);
    normal += is_plain ? std::string(1, letter) : "%" + upper_case(to_hex({&letter, 1}));
  }
  return normal;
}

// Some servers decode twice, split at a backslash or an encoded slash, or ignore what follows a
// semicolon or a NUL.
bool hides_dot_segment(std::string_view segment) {
  std::string plain = percent_decoded(percent_decoded(segment));
  std::ranges::replace(plain, '\\', '/');
  return has_control_character(plain) ||
         std::ranges::any_of(split(plain, '/'), [](std::string_view part) {
           return trim(part.substr(0, part.find_first_of(";?#"))) == "..";
         });
}

std::string with_plain_separators(std::string_view path) {
  std::string plain(path);
  for (const std::string_view encoded : {"%2F", "%5C"}) {
    for (size_t at = 0; (at = plain.find(encoded, at)) != std::string::npos;)
      plain.replace(at, encoded.size(), "/");
  }
  return plain;
}

}  // namespace

bool matches_glob(std::string_view glob, const std::vector<std::string_view>& parts) {
  // reached[i] says whether the pieces of the glob so far match the first i parts of the path.
  std::vector<bool> reached(parts.size() + 1, !glob.starts_with('/'));
  reached[0] = true;
  for (const std::string_view piece : split(glob, '/')) {
    std::vector<bool> next(reached.size(), false);
    next[0] = piece == "**" && reached[0];
    for (size_t i = 1; i < next.size(); ++i) {
      next[i] = piece == "**"
                    ? reached[i] || next[i - 1]
                    : reached[i - 1] && ::fnmatch(std::string(piece).c_str(),
                                                  std::string(parts[i - 1]).c_str(), 0) == 0;
    }
    reached = std::move(next);
  }
  return reached.back();
}

Result<RequestPath> parse_request_path(std::string_view target) {
  const auto ambiguous = [] {
    return fail(Code::invalid_request, "the request's path could be read in more than one way",
                "leave out backslashes, control characters and encoded dot segments");
  };
  const std::string_view path = target.substr(0, target.find('?'));
  if (!path.starts_with('/') || path.contains('\\') || target.contains('#')) return ambiguous();
  if (path.size() > kLongestRequestPath)
    return fail(Code::too_large, "the request's path is over the limit of 8 KiB");
  std::vector<std::string_view> kept;
  for (size_t start = 1, end = 0; start <= path.size(); start = end + 1) {
    end = std::min(path.find('/', start), path.size());
    const std::string_view segment = path.substr(start, end - start);
    const std::string plain = percent_decoded(segment);
    if (plain == ".." && !kept.empty()) kept.pop_back();
    if (plain == ".." || plain == ".") {
      if (end == path.size()) kept.emplace_back();
    } else if (hides_dot_segment(segment)) {
      return ambiguous();
    } else if (!segment.empty() || !kept.empty()) {
      // Two slashes at the start would make a host's name of the next segment.
      kept.push_back(segment);
    }
  }
  std::vector<std::string> normal(kept.size());
  std::ranges::transform(kept, normal.begin(), normal_segment);
  return RequestPath{"/" + join(normal, "/"),
                     concat("/", join(kept, "/"), target.substr(path.size()))};
}

bool RequestPattern::matches(std::string_view method, std::string_view path) const {
  // It must match whether or not the server splits at an encoded separator.
  const auto covers = [&](const std::string& glob) {
    return matches_glob(glob, split(path, '/')) &&
           matches_glob(with_plain_separators(glob), split(with_plain_separators(path), '/'));
  };
  return (methods.empty() || std::ranges::count(methods, method) > 0) &&
         (paths.empty() || std::ranges::any_of(paths, covers));
}

std::string RequestPattern::text() const {
  return concat(methods.empty() ? "any method" : join(methods, ", "), paths.empty() ? "" : " ",
                join(paths, ", "));
}

Result<std::string> parse_method(std::string_view text) {
  std::string method = upper_case(std::string(trim(text)));
  if (!method.empty() &&
      method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") == std::string::npos)
    return method;
  return fail(Code::invalid_request, concat(quote(text), " is not a method"),
              R"(give each by itself, as in methods = ["GET", "HEAD"]; leave the key out for all)");
}

Result<std::string> parse_path_glob(std::string_view text) {
  text = trim(text);
  const auto segments = split(text, '/');
  const auto is_misleading = [](std::string_view each) {
    const std::string plain = percent_decoded(each);
    return plain == "." || plain == ".." || (each.contains("**") && each != "**");
  };
  if ((!text.starts_with('/') && !text.starts_with("**")) || text.contains('?') ||
      has_control_character(text) || std::ranges::any_of(segments, is_misleading))
    return fail(
        Code::invalid_request, concat(quote(text), " is not a glob over paths"),
        R"(start with a slash, and leave out the host and any query; * matches within a segment, and ** by itself any number of them, as in "/repos/me/**")");
  std::string glob;
  for (std::string_view segment : segments) {
    glob += '/';
    for (size_t star = 0; (star = segment.find('*')) != std::string_view::npos;
         segment.remove_prefix(star + 1))
      glob += normal_segment(segment.substr(0, star)) + '*';
    glob += normal_segment(segment);
  }
  return glob.empty() || text.ends_with('/') ? glob + "/" : glob;
}

}  // namespace carrel
