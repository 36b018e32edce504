#include "egress/echo_filter.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel {
namespace {

// The shortest prefix of a secret that is held back. A shorter one would delay responses that end
// like the start of a secret by chance.
constexpr size_t kLeastHeld = 4;
constexpr size_t kGroupSize = 4;
constexpr size_t kLongestStride = 64;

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

std::set<std::string> forms_of(const std::string& secret) {
  constexpr std::string_view kSigns = " !\"#$%&'()*+,/:;<=>?@[\\]^`{|}";
  const std::string json = json_string(secret).substr(1, json_string(secret).size() - 2);
  std::string wide;
  for (const char letter : secret) wide.append(wide.empty() ? 0 : 1, '\0') += letter;
  std::set<std::string> forms{
      secret,
      json,
      wide,
      to_hex(secret),
      upper_case(to_hex(secret)),
      escaped(json, "/", [](auto sign) { return concat("\\", sign); }),
      escaped(json, "<>&", [](auto sign) { return "\\u00" + to_hex(sign); }),
      escaped(json, "<>&='+", [](auto sign) { return "\\u00" + to_hex(sign); }),
      escaped(secret, "&", [](auto /*sign*/) { return std::string("&amp;"); })};
  // Encoders of URLs differ in whether they escape a slash.
  for (const std::string& special :
       {std::string(kSigns), escaped(kSigns, "/", [](auto /*sign*/) { return std::string(); })}) {
    forms.insert(escaped(secret, special, [](auto sign) { return "%" + to_hex(sign); }));
    forms.insert(
        escaped(secret, special, [](auto sign) { return "%" + upper_case(to_hex(sign)); }));
  }
  // Within a longer text it can start at three places of a group, and shares a digit at each end.
  for (size_t shift = 0; shift < 3; ++shift) {
    const size_t first = ((shift * 4) + 2) / 3;
    const size_t end = (shift + secret.size()) * 4 / 3;
    for (const auto encode : {to_base64, to_base64_url})
      forms.insert(encode(std::string(shift, '\0') + secret).substr(first, end - first));
  }
  return forms;
}

}  // namespace

Echoes::Echoes(std::span<const std::string> secrets) {
  for (const std::string& secret : secrets) {
    if (secret.size() >= kShortestMasked)
      std::ranges::copy(forms_of(secret), std::back_inserter(forms_));
  }
  stride_ = kLongestStride;
  for (const std::string& form : forms_) {
    longest_ = std::max(longest_, form.size());
    stride_ = std::min(stride_, form.size() - kGroupSize + 1);
  }
  for (uint32_t form = 0; form < forms_.size(); ++form) {
    for (uint32_t offset = 0; offset < stride_; ++offset) {
      groups_.push_back({group_at(forms_[form], offset), form, offset});
      hashes_.set(hash_of_group(groups_.back().bytes));
    }
  }
  std::ranges::sort(groups_, {}, &Group::bytes);
}

std::vector<std::pair<size_t, size_t>> Echoes::find_in(std::string_view text) const {
  std::vector<std::pair<size_t, size_t>> found;
  for (size_t at = 0; at + kGroupSize <= text.size(); at += stride_) {
    const uint32_t bytes = group_at(text, at);
    if (!hashes_[hash_of_group(bytes)]) continue;
    for (const Group& group : std::ranges::equal_range(groups_, bytes, {}, &Group::bytes)) {
      if (group.offset <= at && text.substr(at - group.offset).starts_with(forms_[group.form]))
        found.emplace_back(at - group.offset, forms_[group.form].size());
    }
  }
  return found;
}

size_t Echoes::unfinished_in(std::string_view text) const {
  size_t most = 0;
  for (const std::string_view form : forms_) {
    const std::string_view tail = text.substr(text.size() - std::min(text.size(), form.size() - 1));
    for (size_t at = 0; (at = tail.find(form.substr(0, kLeastHeld), at)) != std::string_view::npos;
         ++at) {
      if (form.starts_with(tail.substr(at))) most = std::max(most, tail.size() - at);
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
