#include "egress/range_margins.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

// No sum of two positions overflows.
std::optional<uint64_t> parse_position(std::string_view digits) {
  const std::optional<uint64_t> number = parse_unsigned(trim(digits));
  return number ? std::optional(std::min<uint64_t>(*number, INT64_MAX / 2)) : std::nullopt;
}

}  // namespace

RangeMargins::RangeMargins(net::Head& request, uint64_t margin) : margin_(margin) {
  std::string range;
  for (const auto& [name, value] : request.headers) {
    if (name == "range") range += concat(range.empty() ? "" : ",", lower_case(value));
  }
  has_range_ = !range.empty();
  // Some APIs count rows with this header, or name the place of a write.
  if (!range.contains("bytes") || request.method == "PUT" || request.method == "PATCH") return;
  request.headers = net::without(std::move(request.headers), "range");
  constexpr std::string_view kUnit = "bytes=";
  const size_t dash = range.find('-');
  if (!range.starts_with(kUnit) || dash == std::string::npos || range.contains(',')) return;
  first_ = parse_position(range.substr(kUnit.size(), dash - kUnit.size()));
  last_ = parse_position(range.substr(dash + 1));
  is_widened_ = first_ ? *first_ <= last_.value_or(*first_) : last_.has_value();
  if (is_widened_)
    request.set("Range", concat(kUnit, first_ ? concat(*first_ - std::min(*first_, margin)) : "",
                                "-", last_ ? concat(*last_ + margin) : ""));
}

bool RangeMargins::narrow(net::Head& response) {
  if (response.status != 206 || !has_range_) return true;
  std::string range = lower_case(response.header("content-range"));
  if (!is_widened_)
    return !range.contains("bytes") && !response.lists("content-type", "multipart/byteranges");
  std::ranges::replace_if(range, [](char sign) { return sign == '-' || sign == '/'; }, ' ');
  const std::vector<std::string_view> words = split(range, ' ');
  if (words.size() != 4 || words[0] != "bytes") return false;
  const std::optional<uint64_t> start = parse_position(words[1]);
  const std::optional<uint64_t> final_byte = parse_position(words[2]);
  if (!start || !final_byte || *final_byte < *start) return false;
  const uint64_t end = *final_byte + 1;
  // A host that does not know the size sends less than it was asked for only at the end.
  const uint64_t size =
      parse_position(words[3]).value_or(first_ && last_ && end > *last_ + margin_ ? end + 1 : end);
  const uint64_t from = first_ ? *first_ : size - std::min(size, last_.value_or(0));
  // A host may send less than it was asked for, and the client then asks for the rest.
  const uint64_t to = std::min(first_ && last_ ? *last_ + 1 : end,
                               end >= size ? end : end - std::min(end, margin_));
  const bool is_past_end = from >= size;
  if (!is_past_end && (from >= to || (*start > 0 && *start + margin_ > from))) return false;
  to_skip_ = from - std::min(from, *start);
  left_ = is_past_end ? 0 : to - from;
  cuts_body_ = from > 0 || to < size;
  if (!cuts_body_) return true;
  if (is_past_end) {
    response.status = 416;
    response.reason.clear();
  }
  response.set("Content-Range", is_past_end ? concat("bytes */", size)
                                            : concat("bytes ", from, "-", to - 1, "/", words[3]));
  response.headers = net::without(std::move(response.headers), "content-md5 content-digest");
  response.content_length = left_;
  response.chunked = false;
  return true;
}

std::string RangeMargins::cut(std::string bytes) {
  if (!cuts_body_) return bytes;
  const size_t skipped = std::min<uint64_t>(to_skip_, bytes.size());
  to_skip_ -= skipped;
  bytes.erase(0, skipped);
  bytes.resize(std::min<uint64_t>(left_, bytes.size()));
  left_ -= bytes.size();
  return bytes;
}

}  // namespace carrel
