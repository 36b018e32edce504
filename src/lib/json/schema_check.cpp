#include <algorithm>
#include <cmath>
#include <set>
#include "lib/base/text.h"
#include "lib/json/schema_pattern.h"

namespace carrel {

namespace {

// Bounds one check to some tens of milliseconds, during which the daemon does nothing else.
constexpr int64_t kMostSteps = 1'000'000;
constexpr size_t kDeepestCheck = 2 * kDeepestJson;
constexpr size_t kBytesPerStep = 64;

// Returns the same text for all values that JSON Schema calls equal, such as 1 and 1.0.
std::string canonical(const json::value& value) {
  std::vector<std::string> parts;
  if (const json::array* items = value.if_array()) {
    for (const json::value& item : *items) parts.push_back(canonical(item));
    return concat("[", join(parts, ","), "]");
  }
  if (const json::object* members = value.if_object()) {
    for (const auto& [key, inner] : *members)
      parts.push_back(concat(json_string(key), ":", canonical(inner)));
    std::ranges::sort(parts);
    return concat("{", join(parts, ","), "}");
  }
  json::error_code error;
  const int64_t whole = value.is_double() ? value.to_number<int64_t>(error) : 0;
  return value.is_double() && !error ? concat(whole) : json_text(value);
}

bool has_type(const json::value& value, std::string_view type) {
  if (type == "integer")
    return value.is_number() &&
           (!value.is_double() || value.get_double() == std::floor(value.get_double()));
  if (type == "number") return value.is_number();
  if (type == "boolean") return value.is_bool();
  return !value.is_number() && !value.is_bool() && type == json::to_string(value.kind());
}

std::string shown(const json::value& value) {
  constexpr size_t kLongest = 300;
  const std::string text = json_text(value);
  return text.size() <= kLongest ? text : text.substr(0, character_boundary(text, kLongest)) + "…";
}

}  // namespace

class Schema::Validator {
 public:
  struct Fault {
    // Where the fault is in the value, such as .items[2].id
    std::string path;
    std::string text;
  };
  // Unset if the value passes.
  using Verdict = std::optional<Fault>;

  explicit Validator(const Schema& schema) : schema_(schema) {}

  bool exhausted() const { return steps_ < 0; }

  Verdict judge(const json::value& schema, const json::value& value) {
    if (depth_ >= kDeepestCheck) steps_ = -1;
    if (!spend(1) || schema == true) return {};
    if (!schema.is_object()) return fault("is not allowed");
    const json::object& rules = schema.get_object();
    ++depth_;
    Verdict verdict = judge_kind(rules, value);
    if (!verdict && value.is_number()) verdict = judge_number(rules, value.to_number<double>());
    if (!verdict && value.is_string()) verdict = judge_string(rules, value.get_string());
    if (!verdict && value.is_array()) verdict = judge_array(rules, value.get_array());
    if (!verdict && value.is_object()) verdict = judge_object(rules, value);
    if (!verdict) verdict = judge_combined(rules, value);
    --depth_;
    return verdict;
  }

 private:
  static Verdict fault(std::string text, std::string path = {}) {
    return Fault{std::move(path), std::move(text)};
  }

  static Verdict within(Verdict verdict, std::string_view step, std::string_view name,
                        std::string_view end = {}) {
    if (verdict) verdict->path.insert(0, concat(step, name, end));
    return verdict;
  }

  bool spend(size_t steps) { return (steps_ -= static_cast<int64_t>(steps)) >= 0; }

  std::string key_of(const json::value& value) {
    std::string key = exhausted() ? "" : canonical(value);
    spend(1 + (key.size() / 8));
    return key;
  }

  // Returns nullopt if the value passes only because some check was skipped.
  std::optional<bool> passes(const json::value& schema, const json::value& value) {
    const size_t before = gaps_;
    if (judge(schema, value)) return false;
    return gaps_ == before ? std::optional(true) : std::nullopt;
  }

  std::optional<bool> matches(const json::string& source, std::string_view text) {
    const Pattern* pattern = schema_.pattern(source);
    const auto size = pattern != nullptr ? static_cast<size_t>(pattern->compiled.ProgramSize()) : 0;
    if (pattern != nullptr && spend(1 + (text.size() * (1 + (size / 16)) / kBytesPerStep)))
      return RE2::PartialMatch(re2::StringPiece(text.data(), text.size()), pattern->compiled);
    ++gaps_;
    return std::nullopt;
  }

  static Verdict judge_count(const json::object& rules, size_t count, std::string_view least,
                             std::string_view most, std::string_view unit) {
    const auto actual = static_cast<double>(count);
    if (const auto* bound = rules.if_contains(least);
        bound != nullptr && actual < bound->to_number<double>())
      return fault(concat("must have at least ", shown(*bound), " ", unit));
    if (const auto* bound = rules.if_contains(most);
        bound != nullptr && actual > bound->to_number<double>())
      return fault(concat("must have at most ", shown(*bound), " ", unit));
    return {};
  }

  Verdict judge_kind(const json::object& rules, const json::value& value) {
    if (const json::value* type = rules.if_contains("type")) {
      const auto types =
          type->is_array() ? texts_at(&rules, "type") : std::vector{text_at(&rules, "type")};
      const bool is_nullable = value.is_null() && flag_at(&rules, "nullable");
      spend(types.size());
      if (!is_nullable &&
          std::ranges::none_of(types, [&](const auto& each) { return has_type(value, each); }))
        return fault(concat("must be of type ", join(types, " or ")));
    }
    if (const json::value* only = rules.if_contains("const");
        only != nullptr && key_of(*only) != key_of(value))
      return fault(concat("must be ", key_of(*only).substr(0, 300)));
    if (const json::array* choices = array_at(&rules, "enum")) {
      const std::string key = key_of(value);
      if (std::ranges::none_of(*choices,
                               [&](const json::value& each) { return key_of(each) == key; }))
        return fault(concat("must be one of ", shown(rules.at("enum"))));
    }
    return {};
  }

  static Verdict judge_number(const json::object& rules, double number) {
    struct Bound {
      std::string_view keyword;
      std::string_view words;
      bool (*holds)(double number, double bound);
    };
    constexpr auto kBounds = std::to_array<Bound>({
        {"minimum", "at least", [](double n, double b) { return n >= b; }},
        {"maximum", "at most", [](double n, double b) { return n <= b; }},
        {"exclusiveMinimum", "above", [](double n, double b) { return n > b; }},
        {"exclusiveMaximum", "below", [](double n, double b) { return n < b; }},
        // Allow for rounding: in binary floating point, 0.3 is not quite three times 0.1.
        {"multipleOf", "a multiple of",
         [](double n, double b) { return std::abs((n / b) - std::round(n / b)) < 1e-9; }},
    });
    for (const Bound& each : kBounds) {
      const json::value* bound = rules.if_contains(each.keyword);
      if (bound != nullptr && !each.holds(number, bound->to_number<double>()))
        return fault(concat("must be ", each.words, " ", shown(*bound)));
    }
    return {};
  }

  Verdict judge_string(const json::object& rules, std::string_view text) {
    if ((rules.contains("minLength") || rules.contains("maxLength")) &&
        spend(text.size() / kBytesPerStep)) {
      const auto starts_character = [](char byte) {
        return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80U;
      };
      if (Verdict found = judge_count(rules, std::ranges::count_if(text, starts_character),
                                      "minLength", "maxLength", "characters"))
        return found;
    }
    const json::string* source = string_at(&rules, "pattern");
    if (source != nullptr && matches(*source, text) == false)
      return fault(concat("must match the pattern ", quote(*source)));
    return {};
  }

  Verdict judge_array(const json::object& rules, const json::array& items) {
    if (Verdict found = judge_count(rules, items.size(), "minItems", "maxItems", "items"))
      return found;
    const json::array* older = array_at(&rules, "items");
    const json::array* first = older != nullptr ? older : array_at(&rules, "prefixItems");
    const json::value* rest = rules.if_contains(older != nullptr ? "additionalItems" : "items");
    for (size_t i = 0; i < items.size() && !exhausted(); ++i) {
      const json::value* schema = first != nullptr && i < first->size() ? &(*first)[i] : rest;
      if (schema == nullptr) break;
      if (Verdict found = judge(*schema, items[i])) return within(found, "[", concat(i), "]");
    }
    if (flag_at(&rules, "uniqueItems")) {
      std::set<std::string> seen;
      for (const json::value& item : items) {
        if (!seen.insert(key_of(item)).second) return fault("must not hold an item twice");
      }
    }
    const json::value* wanted = rules.if_contains("contains");
    if (wanted == nullptr) return {};
    const size_t before = gaps_;
    const size_t count =
        std::ranges::count_if(items, [&](const auto& item) { return !judge(*wanted, item); });
    if (count == 0 && !rules.contains("minContains"))
      return fault("must hold an item that fits `contains`");
    if (gaps_ != before) return {};
    return judge_count(rules, count, "minContains", "maxContains", "items that fit `contains`");
  }

  Verdict judge_required(const json::array& names, const json::object& members) {
    spend(names.size());
    for (const json::value& name : names) {
      if (!members.contains(name.get_string()))
        return within(fault("is missing"), ".", name.get_string());
    }
    return {};
  }

  Verdict judge_member(const json::object& rules, std::string_view name, const json::value& value) {
    const json::object* properties = object_at(&rules, "properties");
    const json::value* own = properties != nullptr ? properties->if_contains(name) : nullptr;
    if (Verdict found = own != nullptr ? judge(*own, value) : Verdict()) return found;
    bool is_known = own != nullptr;
    if (const json::object* patterns = object_at(&rules, "patternProperties")) {
      for (const auto& [source, schema] : *patterns) {
        const std::optional<bool> matched =
            spend(1) ? matches(json::string(source), name) : std::nullopt;
        is_known = is_known || matched.value_or(true);
        if (Verdict found = matched == true ? judge(schema, value) : Verdict()) return found;
      }
    }
    const json::value* names = rules.if_contains("propertyNames");
    if (names != nullptr && judge(*names, json::value(name)))
      return fault("has a name that is not allowed");
    const json::value* other = rules.if_contains("additionalProperties");
    if (is_known || other == nullptr) return {};
    return *other == false ? fault("is not one that the tool takes") : judge(*other, value);
  }

  Verdict judge_object(const json::object& rules, const json::value& value) {
    const json::object& members = value.get_object();
    for (const auto& [name, inner] : members) {
      if (!spend(1)) return {};
      if (Verdict found = judge_member(rules, name, inner)) return within(found, ".", name);
      for (const std::string_view keyword :
           {"dependencies", "dependentRequired", "dependentSchemas"}) {
        const json::object* table = object_at(&rules, keyword);
        const json::value* needs = table != nullptr ? table->if_contains(name) : nullptr;
        if (needs == nullptr) continue;
        if (Verdict found = needs->is_array() ? judge_required(needs->get_array(), members)
                                              : judge(*needs, value))
          return found;
      }
    }
    const json::array* required = array_at(&rules, "required");
    if (Verdict found = required != nullptr ? judge_required(*required, members) : Verdict())
      return found;
    return judge_count(rules, members.size(), "minProperties", "maxProperties", "members");
  }

  Verdict judge_choice(const json::array& choices, const json::value& value, bool only_one) {
    size_t fits = 0;
    const size_t before = gaps_;
    std::vector<Fault> faults;
    for (const json::value& choice : choices) {
      Verdict found = judge(choice, value);
      if (!found && (++fits == 2 || !only_one)) break;
      if (found && faults.size() < 4) faults.push_back(std::move(*found));
    }
    if (fits > 1 && gaps_ == before)
      return fault("must fit exactly one of its forms, and fits several");
    if (fits > 0) return {};
    std::vector<std::string> reasons;
    reasons.reserve(faults.size());
    for (const Fault& each : faults)
      reasons.push_back(
          concat(each.path.empty() ? "it" : quote(each.path), " ", each.text.substr(0, 200)));
    return fault(concat("fits none of its forms: ", join(reasons, "; or ")));
  }

  Verdict judge_combined(const json::object& rules, const json::value& value) {
    gaps_ +=
        std::ranges::count_if(kUncheckedKeywords, [&](auto key) { return rules.contains(key); });
    if (const json::string* reference = string_at(&rules, "$ref")) {
      const json::value* target =
          spend(reference->size() / 8) ? schema_.follow(*reference) : nullptr;
      if (target == nullptr) ++gaps_;
      if (Verdict found = target != nullptr ? judge(*target, value) : Verdict()) return found;
    }
    if (const json::array* all = array_at(&rules, "allOf")) {
      for (const json::value& each : *all) {
        if (Verdict found = judge(each, value)) return found;
      }
    }
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      const json::array* choices = array_at(&rules, keyword);
      if (Verdict found =
              choices != nullptr ? judge_choice(*choices, value, keyword == "oneOf") : Verdict())
        return found;
    }
    if (const json::value* barred = rules.if_contains("not");
        barred != nullptr && passes(*barred, value) == true)
      return fault("has a form that is not allowed");
    const json::value* condition = rules.if_contains("if");
    const std::optional<bool> holds =
        condition != nullptr ? passes(*condition, value) : std::nullopt;
    const json::value* branch = holds ? rules.if_contains(*holds ? "then" : "else") : nullptr;
    return branch != nullptr ? judge(*branch, value) : Verdict();
  }

  const Schema& schema_;
  int64_t steps_ = kMostSteps;
  size_t depth_ = 0;
  // How many checks have been skipped so far.
  size_t gaps_ = 0;
};

Result<> Schema::check(const json::value& arguments) const {
  if (has_verbatim_numbers(arguments)) return check(with_plain_numbers(arguments));
  Validator judge(*this);
  const Validator::Verdict fault = judge.judge(document_, arguments);
  if (judge.exhausted()) {
    if (gaps_ == Gaps::leave_to_tool) return {};
    return fail(Code::too_large, "checking the arguments takes more steps than the limit allows",
                "send fewer at once; or the schema refers to itself without end");
  }
  if (!fault) return {};
  const std::string field = fault->path.empty() ? "the object of arguments"
                                                : "the argument " + quote(fault->path.substr(1));
  std::vector<std::string_view> names;
  if (const json::object* properties = object_at(document_.if_object(), "properties")) {
    for (const auto& member : *properties) names.push_back(member.key());
  }
  return fail(Code::invalid_request, printable(concat(field, " ", fault->text)),
              names.empty()
                  ? ""
                  : concat("the tool takes: ", printable(join(names, ", ").substr(0, 1000))));
}

}  // namespace carrel
