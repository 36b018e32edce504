#pragma once

#include <map>
#include <memory>
#include "lib/json/json.h"

namespace carrel {

// A JSON Schema for a tool's arguments, in draft 7 or 2020-12. Schemas and values may both come
// from a sandbox, so every check has a bound on its work and its depth, and patterns run on RE2.
class Schema {
 public:
  // What to do about a keyword or a pattern that cannot be checked here.
  enum class Gaps : uint8_t { refuse, leave_to_tool };

  // The schema must describe an object, and is made to say so.
  static Result<Schema> compile(json::value document, Gaps gaps);
  // For one that a file declares.
  static Result<Schema> parse(std::string_view text);

  const json::value& document() const { return document_; }
  // The error names the field.
  Result<> check(const json::value& arguments) const;

 private:
  class Inspector;
  class Validator;
  struct Pattern;

  // Null if RE2 cannot take it.
  const Pattern* pattern(const json::string& source) const;
  // Null unless it points into this document.
  const json::value* follow(std::string_view reference) const;

  json::value document_;
  Gaps gaps_ = Gaps::refuse;
  // Compiled at the first use, since most tools are listed and never called.
  mutable std::map<std::string, std::shared_ptr<const Pattern>, std::less<>> patterns_;
};

}  // namespace carrel
