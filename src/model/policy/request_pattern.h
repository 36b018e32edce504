#pragma once

#include <string>
#include <vector>

#include "lib/base/result.h"

namespace carrel {

// In `glob`, * matches within one part and ** any number of parts. A relative glob matches at any
// depth.
bool matches_glob(std::string_view glob, const std::vector<std::string_view>& parts);

// The path of an HTTP request, as rules see it.
struct RequestPath {
  // Without dot segments, and with one spelling for each character.
  std::string normal;
  // The request's target, less its dot segments, so that the server has none to resolve otherwise.
  std::string target;
};
// Fails for a target that servers could read as different paths.
Result<RequestPath> parse_request_path(std::string_view target);

// A set of HTTP requests. An empty list stands for all.
struct RequestPattern {
  std::vector<std::string> methods;
  std::vector<std::string> paths;
  bool operator==(const RequestPattern&) const = default;

  // `path` is a RequestPath's normal form.
  bool matches(std::string_view method, std::string_view path) const;
  bool is_everything() const { return methods.empty() && paths.empty(); }
  // Such as "GET, HEAD /a/**".
  std::string text() const;
};

Result<std::string> parse_method(std::string_view text);
Result<std::string> parse_path_glob(std::string_view text);

}  // namespace carrel
