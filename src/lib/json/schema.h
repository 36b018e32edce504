#pragma once

#include <map>
#include <memory>
#include "lib/json/json.h"

namespace carrel {

// A JSON Schema for a tool's arguments, in draft 7 or 2020-12. Schemas and values may both come
// from a sandbox, so every check has a bound on its work and its depth, and patterns run on RE2.
// The checker is Carrel's own, because Debian's valijson 1.0 uses std::regex, lacks draft 2020-12,
// and has no bound on recursion.
class Schema {
 public:
  // What to do about a keyword or pattern that cannot be checked here: refuse the schema, or skip
  // that check and let the tool make it.
  enum class Gaps : uint8_t { refuse, leave_to_tool };

  // The schema must describe an object. If it has no "type", "type": "object" is added.
  static Result<Schema> compile(json::value document, Gaps gaps);
  // Parses and compiles a schema that a file declares, with Gaps::refuse.
  static Result<Schema> parse(std::string_view text);

  const json::value& document() const { return document_; }
  // Validates `arguments`. The error names the field at fault.
  Result<> check(const json::value& arguments) const;

 private:
  class Inspector;
  class Validator;
  struct Pattern;

  // Returns null if RE2 cannot compile the pattern, or the schema has too many patterns.
  const Pattern* pattern(const json::string& source) const;
  // Resolves a $ref. Returns null unless it points into this document.
  const json::value* follow(std::string_view reference) const;

  json::value document_;
  Gaps gaps_ = Gaps::refuse;
  // Patterns are compiled on first use, because most tools are listed and never called.
  mutable std::map<std::string, std::shared_ptr<const Pattern>, std::less<>> patterns_;
};

}  // namespace carrel
