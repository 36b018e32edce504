#include "egress/echo_filter.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "lib/base/unicode_escapes.h"
#include "lib/crypto/crypto.h"

namespace carrel {
namespace {

// The shortest prefix of a secret that is held back. A shorter one would delay responses that end
// like the start of a secret by chance.
constexpr size_t kLeastHeld = 4;
constexpr size_t kGroupSize = 4;
constexpr size_t kLongestStride = 64;
// MIME's lines have 76 characters, PEM's 64, and those of Ruby and xxd 60.
constexpr size_t kShortestLine = 60;
constexpr size_t kLongestLineBreak = 20;

uint32_t group_at(std::string_view text, size_t at) {
  uint32_t group = 0;
  std::memcpy(&group, text.data() + at, sizeof group);
  return group;
}

size_t hash_of_group(uint32_t group) { return (group * 0x9E3779B1U) >> 17U; }

// Returns `secret` with `escape` applied to each of its `special` characters.
template <class Escape>
std::string escaped(std::string_view secret, std::string_view special, const Escape& escape) {
  std::string form;
  for (const char& letter : secret)
    form +=
        special.contains(letter) ? escape(std::string_view(&letter, 1)) : std::string(1, letter);
  return form;
}

std::string signs_as(std::string_view text, std::string_view special, const char* with) {
  return escaped(text, special, [&](auto /*sign*/) { return std::string(with); });
}

// Returns `json` with a \uXXXX escape for each of its `special` characters, and for all beyond
// ASCII.
std::string unicode_escaped(std::string_view json, std::string_view special, bool has_capitals) {
  std::string form;
  for (size_t at = 0; at < json.size();) {
    // JSON has two spellings for the quotation mark and the backslash.
    if (json[at] == '\\' && at + 1 < json.size()) {
      const char sign = json[++at];
      if ((sign != '"' && sign != '\\') || !special.contains(sign)) {
        form += json.substr(at++ - 1, 2);
        continue;
      }
    }
    const std::string_view sign = json.substr(at++, 1);
    const bool is_escaped = static_cast<uint8_t>(sign[0]) < 0x80 && special.contains(sign);
    form += is_escaped ? "\\u00" + (has_capitals ? upper_case(to_hex(sign)) : to_hex(sign))
                       : std::string(sign);
  }
  return escaped_beyond_ascii(form, has_capitals);
}

std::set<std::string> forms_of(const std::string& secret) {
  constexpr std::string_view kSigns = " !\"#$%&'()*+,/:;<=>?@[\\]^`{|}";
  const std::string json = json_string(secret).substr(1, json_string(secret).size() - 2);
  std::string wide;
  for (const char letter : secret) wide.append(wide.empty() ? 0 : 1, '\0') += letter;
  std::set<std::string> forms{
      secret,
      json,
      wide,
      escaped(json, "/", [](auto sign) { return concat("\\", sign); }),
      escaped(json, "<>&", [](auto sign) { return "\\u00" + to_hex(sign); }),
      escaped(json, "<>&='+", [](auto sign) { return "\\u00" + to_hex(sign); }),
      signs_as(secret, "&", "&amp;")};
  // These are the choices of Python, of .NET, of PHP with all its flags, and of cautious encoders.
  for (const std::string& special : std::vector<std::string>{
           "", "<>&'+`\"", "<>&'\"", std::string(kSigns), concat(kSigns, "-._~"), secret}) {
    for (const bool has_capitals : {false, true}) {
      const std::string form = unicode_escaped(json, special, has_capitals);
      forms.insert({form, signs_as(form, "/", "\\/")});
    }
  }
  const std::string html =
      signs_as(signs_as(signs_as(secret, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
  forms.insert(html);
  for (const char* quotes : {"&quot;", "&#34;"}) {
    for (const char* apostrophe : {"'", "&#39;", "&#x27;"})
      forms.insert(signs_as(signs_as(html, "\"", quotes), "'", apostrophe));
  }
  // Encoders of URLs differ in which signs they leave alone, and some escape everything. Those of
  // forms write a space as a plus.
  std::vector<std::string> specials{secret};
  for (const char* kept : {"", "/", "!'()*", " ", " *"})
    specials.push_back(signs_as(kSigns, kept, ""));
  for (const std::string& special : specials) {
    for (const std::string& form :
         {escaped(secret, special, [](auto sign) { return "%" + to_hex(sign); }),
          escaped(secret, special, [](auto sign) { return "%" + upper_case(to_hex(sign)); })})
      forms.insert(signs_as(form, " ", "+"));
  }
  return forms;
}

std::set<std::string> encoded_forms_of(const std::string& secret) {
  std::set<std::string> forms{to_hex(secret), upper_case(to_hex(secret))};
  // Within a longer text it can start at three places of a group, and shares a digit at each end.
  for (size_t shift = 0; shift < 3; ++shift) {
    const size_t first = ((shift * 4) + 2) / 3;
    const size_t end = (shift + secret.size()) * 4 / 3;
    for (const auto encode : {to_base64, to_base64_url})
      forms.insert(encode(std::string(shift, '\0') + secret).substr(first, end - first));
  }
  return forms;
}

// A text without its line breaks, as they are or escaped for JSON, and the indentation after them.
struct JoinedLines {
  explicit JoinedLines(std::string_view lines) {
    text.reserve(lines.size());
    places.reserve(lines.size());
    for (size_t at = 0; at < lines.size(); ++at) {
      // An empty line ends a block, such as an event of a stream, so one break is kept of two.
      if (lines[at] == '\r' || lines[at] == '\n' || lines[at] == '\\')
        at += size_of_break(lines.substr(at, kLongestLineBreak));
      if (at == lines.size()) break;
      text += lines[at];
      places.push_back(at);
    }
  }

  static size_t size_of_break(std::string_view start) {
    // A piece of a stream may end in the middle of one.
    for (const std::string_view each : {"\r\n", "\n", "\\r\\n", "\\n"}) {
      if (each.starts_with(start) || start.starts_with(each))
        return std::min(start.find_first_not_of(" \t", each.size()), start.size());
    }
    return 0;
  }

  std::string text;
  // Where each of its bytes was.
  std::vector<size_t> places;
};

}  // namespace

std::vector<std::string> secrets_in_authorization(std::string_view value) {
  std::vector<std::string> secrets{std::string(value.substr(value.rfind(' ') + 1))};
  const std::string both = value.starts_with("Basic ") ? from_base64(secrets[0]).value_or("") : "";
  const size_t colon = both.find(':');
  if (colon == std::string::npos) return secrets;
  secrets.push_back(both);
  for (const std::string& part : {both.substr(0, colon), both.substr(colon + 1)}) {
    if (is_unguessable(part)) secrets.push_back(part);
  }
  return secrets;
}

Echoes::Echoes(std::span<const std::string> secrets) : stride_(kLongestStride) {
  for (const auto forms : {forms_of, encoded_forms_of}) {
    first_encoded_ = forms_.size();
    for (const std::string& secret : secrets) {
      if (secret.size() >= kShortestMasked)
        std::ranges::copy(forms(secret), std::back_inserter(forms_));
    }
  }
  for (size_t form = 0; form < forms_.size(); ++form) {
    const size_t size = forms_[form].size();
    const bool has_lines = form >= first_encoded_;
    longest_ = std::max(longest_,
                        size + (has_lines ? ((size / kShortestLine) + 2) * kLongestLineBreak : 0));
    // Its first line or its second is at least this long.
    const size_t unbroken = has_lines ? std::min((size + 1) / 2, kShortestLine) : size;
    stride_ = std::min(stride_, unbroken - kGroupSize + 1);
  }
  for (uint32_t form = 0; form < forms_.size(); ++form) {
    const size_t offsets = form < first_encoded_ ? stride_ : (2 * stride_) + kGroupSize;
    for (uint32_t offset = 0; offset < offsets && offset + kGroupSize <= forms_[form].size();
         ++offset) {
      groups_.push_back({group_at(forms_[form], offset), form, offset});
      hashes_.set(hash_of_group(groups_.back().bytes));
    }
  }
  std::ranges::sort(groups_, {}, &Group::bytes);
}

bool Echoes::search(std::string_view text, size_t first_form, Spans& found) const {
  bool has_part = false;
  for (size_t at = 0; at + kGroupSize <= text.size(); at += stride_) {
    const uint32_t bytes = group_at(text, at);
    if (!hashes_[hash_of_group(bytes)]) continue;
    for (const Group& group : std::ranges::equal_range(groups_, bytes, {}, &Group::bytes)) {
      if (group.form >= first_form && group.offset <= at &&
          text.substr(at - group.offset).starts_with(forms_[group.form])) {
        found.emplace_back(at - group.offset, forms_[group.form].size());
      } else if (group.form >= first_encoded_) {
        has_part = true;
      }
    }
  }
  return has_part;
}

Echoes::Spans Echoes::find_in(std::string_view text) const {
  Spans found;
  if (!search(text, 0, found)) return found;
  const JoinedLines joined(text);
  Spans in_lines;
  search(joined.text, first_encoded_, in_lines);
  for (const auto& [start, size] : in_lines) {
    for (size_t at = start; at < start + size; ++at) {
      if (at == start || joined.places[at] != joined.places[at - 1] + 1)
        found.emplace_back(joined.places[at], 0);
      ++found.back().second;
    }
  }
  return found;
}

size_t Echoes::unfinished_in(std::string_view text) const {
  const std::string_view tail = text.substr(text.size() - std::min(text.size(), longest_));
  const JoinedLines joined(tail);
  const size_t in_lines = unfinished_from(first_encoded_, joined.text);
  return std::max(unfinished_from(0, tail),
                  in_lines == 0 ? 0 : tail.size() - joined.places[joined.text.size() - in_lines]);
}

// What is held back shows in the sizes of the pieces that pass. So it depends only on a form's
// first bytes: otherwise guesses at the next character could be tested one by one.
size_t Echoes::unfinished_from(size_t first_form, std::string_view text) const {
  size_t most = 0;
  for (const std::string_view form : std::span(forms_).subspan(first_form)) {
    const std::string_view tail = text.substr(text.size() - std::min(text.size(), form.size() - 1));
    const auto may_go_on = [&](char letter) {
      return (letter > ' ' && letter <= '~' && letter != '"') || form.contains(letter);
    };
    for (size_t at = 0; (at = tail.find(form.substr(0, kLeastHeld), at)) != std::string_view::npos;
         ++at) {
      const std::string_view rest = tail.substr(at);
      const auto is_whole = [&](const std::string& each) { return rest.starts_with(each); };
      const auto is_in_longer = [&](const std::string& each) {
        return each.size() > rest.size() && each.starts_with(rest);
      };
      if (std::ranges::any_of(forms_, is_whole) ? std::ranges::any_of(forms_, is_in_longer)
                                                : std::ranges::all_of(rest, may_go_on))
        most = std::max(most, rest.size());
    }
  }
  return most;
}

std::string Echoes::overwritten(std::string text) const {
  for (const auto& [start, size] : find_in(text)) text.replace(start, size, size, '*');
  return text;
}

std::string EchoFilter::pass(std::string_view bytes) {
  const size_t held = held_.size();
  const size_t passed = seen_.size() - held;
  std::string text = std::move(seen_.append(bytes));
  const std::vector<std::pair<size_t, size_t>> found = echoes_->find_in(text);
  const size_t hold = std::min(echoes_->unfinished_in(text), text.size() - passed);
  seen_ = text.substr(text.size() - std::min(echoes_->longest(), text.size()));
  text.replace(passed, held, held_);
  for (const auto& [start, size] : found) text.replace(start, size, size, '*');
  has_found_ = has_found_ || !found.empty();
  held_ = text.substr(text.size() - hold);
  text.resize(text.size() - hold);
  text.erase(0, passed);
  return text;
}

std::string EchoFilter::release() { return std::exchange(held_, ""); }

}  // namespace carrel
