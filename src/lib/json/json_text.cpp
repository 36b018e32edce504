// Reads and writes JSON so that no number changes on its way through. Boost 1.81 reads fractions
// inexactly, and writes each with an exponent.
#include <boost/json/basic_parser_impl.hpp>
#include <charconv>
#include <cmath>

#include "lib/base/text.h"
#include "lib/json/json.h"

namespace carrel {
namespace {

// Prefixes a string that holds a verbatim number. This byte never occurs in UTF-8, so no parsed
// string can be mistaken for such a number.
constexpr char kVerbatimMark = '\xFF';

bool is_verbatim(const json::value& value) {
  const std::string_view text = value.is_string() ? std::string_view(value.get_string()) : "";
  return text.size() > 1 && text.front() == kVerbatimMark &&
         text.find_first_not_of("0123456789+-.eE", 1) == std::string_view::npos;
}

class TreeBuilder {
 public:
  // NOLINTBEGIN(readability-identifier-naming): Boost's parser asks for these names.
  static constexpr size_t max_object_size = json::object::max_size();
  static constexpr size_t max_array_size = json::array::max_size();
  static constexpr size_t max_key_size = json::string::max_size();
  static constexpr size_t max_string_size = json::string::max_size();
  // NOLINTEND(readability-identifier-naming)
  using Text = json::string_view;
  using Fault = json::error_code;

  TreeBuilder(JsonPlaces verbatim, std::span<unsigned char> room)
      : verbatim_(verbatim), stack_({}, room.data(), room.size()) {
    stack_.reset();
  }
  json::value release() { return stack_.release(); }

  static bool on_document_begin(Fault& /*fault*/) { return true; }
  static bool on_document_end(Fault& /*fault*/) { return true; }
  static bool on_array_begin(Fault& /*fault*/) { return true; }
  static bool on_comment_part(Text /*part*/, Fault& /*fault*/) { return true; }
  static bool on_comment(Text /*part*/, Fault& /*fault*/) { return true; }

  bool on_object_begin(Fault& /*fault*/) {
    if (verbatim_.size() > 0) key_starts_.push_back(place_.size());
    return true;
  }
  bool on_object_end(size_t size, Fault& fault) {
    stack_.push_object(size);
    if (verbatim_.size() == 0) return count(fault);
    place_.resize(key_starts_.back());
    key_starts_.pop_back();
    return count(fault);
  }
  bool on_array_end(size_t size, Fault& fault) {
    stack_.push_array(size);
    return count(fault);
  }
  bool on_key_part(Text part, size_t /*size*/, Fault& /*fault*/) { return gather(part); }
  bool on_key(Text part, size_t /*size*/, Fault& fault) {
    gather(part);
    stack_.push_key(parts_);
    if (verbatim_.size() > 0) {
      place_.resize(key_starts_.back());
      place_.append(parts_).push_back('/');
    }
    parts_.clear();
    return count(fault);
  }
  bool on_string_part(Text part, size_t /*size*/, Fault& /*fault*/) {
    stack_.push_chars(part);
    return true;
  }
  bool on_string(Text part, size_t /*size*/, Fault& fault) {
    stack_.push_string(part);
    return count(fault);
  }
  bool on_number_part(Text part, Fault& /*fault*/) { return gather(part); }
  bool on_int64(int64_t number, Text /*part*/, Fault& fault) {
    stack_.push_int64(number);
    parts_.clear();
    return count(fault);
  }
  bool on_uint64(uint64_t number, Text /*part*/, Fault& fault) {
    stack_.push_uint64(number);
    parts_.clear();
    return count(fault);
  }
  bool on_double(double number, Text part, Fault& fault) {
    gather(part);
    if (is_in_verbatim_place()) {
      stack_.push_string(kVerbatimMark + parts_);
    } else {
      // If the number is out of range, from_chars leaves Boost's result (zero or infinity)
      // unchanged.
      std::from_chars(parts_.data(), parts_.data() + parts_.size(), number);
      stack_.push_double(number);
    }
    parts_.clear();
    return count(fault);
  }
  bool on_bool(bool flag, Fault& fault) {
    stack_.push_bool(flag);
    return count(fault);
  }
  bool on_null(Fault& fault) {
    stack_.push_null();
    return count(fault);
  }

 private:
  bool count(Fault& fault) {
    if (++values_ > kMostJsonValues) fault = json::error::array_too_large;
    return !fault;
  }

  bool gather(Text part) {
    parts_.append(part.data(), part.size());
    return true;
  }

  bool is_in_verbatim_place() const {
    return std::ranges::any_of(verbatim_, [this](std::string_view place) {
      return place.empty() || (place_.starts_with(place) && place_[place.size()] == '/');
    });
  }

  JsonPlaces verbatim_;
  json::value_stack stack_;
  size_t values_ = 0;
  // The text so far of the key or number that is being read.
  std::string parts_;
  // `place_` is the path of keys to the current value, each followed by a slash. `key_starts_` has
  // the offset of each key in it.
  std::string place_;
  std::vector<size_t> key_starts_;
};

template <class Test>
bool holds(const json::value& value, const Test& is_sought) {
  if (const json::array* items = value.if_array())
    return std::ranges::any_of(*items, [&](const auto& item) { return holds(item, is_sought); });
  if (!value.is_object()) return is_sought(value);
  return std::ranges::any_of(value.get_object(),
                             [&](const auto& member) { return holds(member.value(), is_sought); });
}

bool needs_own_writer(const json::value& value) {
  return holds(value,
               [](const json::value& each) { return each.is_double() || is_verbatim(each); });
}

void write_json(const json::value& value, std::string& text);

void write_json(const json::array& items, std::string& text) {
  text += '[';
  for (const json::value& item : items) {
    if (&item != items.data()) text += ',';
    write_json(item, text);
  }
  text += ']';
}

void write_json(const json::object& members, std::string& text) {
  text += '{';
  for (const auto& member : members) {
    if (&member != members.begin()) text += ',';
    text.append(json::serialize(member.key())).push_back(':');
    write_json(member.value(), text);
  }
  text += '}';
}

void write_json(const json::value& value, std::string& text) {
  if (value.is_array()) return write_json(value.get_array(), text);
  if (value.is_object()) return write_json(value.get_object(), text);
  if (is_verbatim(value)) {
    text += std::string_view(value.get_string()).substr(1);
  } else if (!value.is_double()) {
    text += json::serialize(value);
  } else if (const double number = value.get_double(); !std::isfinite(number)) {
    text += number < 0 ? "-1e999" : "1e999";
  } else {
    std::array<char, 32> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
}

template <class Tree>
std::string written(const Tree& tree, bool has_own_writer) {
  if (!has_own_writer) return json::serialize(tree);
  std::string text;
  write_json(tree, text);
  return text;
}

}  // namespace

Result<json::value> parse_json(std::string_view text, std::string_view what, JsonPlaces verbatim) {
  // Windows programs start a file with a byte-order mark.
  text = without_byte_order_mark(text);
  json::error_code error;
  json::parse_options options;
  options.max_depth = kDeepestJson;
  alignas(json::value) std::array<unsigned char, 4096> room;
  json::basic_parser<TreeBuilder> parser(options, verbatim, room);
  const size_t read = parser.write_some(false, text.data(), text.size(), error);
  if (!error && read < text.size()) error = json::error::extra_data;
  if (!error) return parser.handler().release();
  if (error == json::error::array_too_large) {
    return fail(Code::too_large,
                concat(what, " is over the limit of ", kMostJsonValues, " values and keys"),
                "pass bulk data in a file, or as one string");
  }
  if (error == json::error::too_deep) {
    return fail(Code::too_large, concat(what, " is nested beyond the limit of ", kDeepestJson),
                "flatten it");
  }
  return fail(Code::invalid_request,
              concat(what, " is not JSON in UTF-8, or has half of a surrogate pair: ",
                     error.message(), " near byte ", read),
              "use double quotes, and no comments or trailing commas");
}

size_t most_values_in(std::string_view text) {
  size_t count = 1;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size() && count < kMostJsonValues; ++i) {
    const char c = text[i];
    if (c == '"') is_in_string = !is_in_string;
    if (c == '\\') ++i;
    if (!is_in_string && (c == ',' || c == ':' || c == '[' || c == '{')) ++count;
  }
  return count;
}

bool is_text(const json::value& value) { return value.is_string() && !is_verbatim(value); }

bool has_verbatim_numbers(const json::value& value) { return holds(value, is_verbatim); }

json::value with_plain_numbers(json::value value) {
  if (is_verbatim(value)) return parse_json(json_text(value), "").value_or(nullptr);
  if (json::array* items = value.if_array()) {
    for (json::value& item : *items) item = with_plain_numbers(std::move(item));
  }
  if (json::object* members = value.if_object()) {
    for (auto& member : *members) member.value() = with_plain_numbers(std::move(member.value()));
  }
  return value;
}

std::string json_text(const json::value& value) { return written(value, needs_own_writer(value)); }

std::string json_text(const json::object& members) {
  return written(members, std::ranges::any_of(members, needs_own_writer,
                                              [](const auto& member) -> const json::value& {
                                                return member.value();
                                              }));
}

std::string json_text(const json::array& items) {
  return written(items, std::ranges::any_of(items, needs_own_writer));
}

}  // namespace carrel
