#include "frontends/e2b/form.h"
#include <cstring>
#include <optional>
#include "lib/base/text.h"

namespace carrel::frontends::e2b {
namespace {

constexpr size_t kLargestPartHead = size_t{32} << 10U;

std::unexpected<Error> malformed_form(std::string_view why) {
  return fail(
      Code::invalid_request, concat("the form is malformed: ", why),
      "no file was changed; send each file as a part named `file`, with its path as the filename");
}

// Returns a parameter of a header such as `form-data; name="file"`. A backslash is not an escape,
// which matches what browsers and Node send.
std::optional<std::string_view> parameter_in(std::string_view header, std::string_view wanted) {
  for (size_t semicolon = header.find(';'); semicolon != std::string_view::npos;
       semicolon = header.find(';')) {
    header.remove_prefix(semicolon + 1);
    const size_t equals = header.find('=');
    if (equals == std::string_view::npos) break;
    const std::string name = lower_case(trim(header.substr(0, equals)));
    header.remove_prefix(equals + 1);
    const bool is_quoted = header.starts_with('"');
    const size_t end = is_quoted ? header.find('"', 1) : std::min(header.find(';'), header.size());
    if (end == std::string_view::npos) break;
    if (name == wanted) return is_quoted ? header.substr(1, end - 1) : trim(header.substr(0, end));
    header.remove_prefix(end);
  }
  return std::nullopt;
}

// Decodes the only three characters that a form escapes: the quote, CR and LF.
std::string unescaped(std::string_view name) {
  std::string plain;
  for (size_t i = 0; i < name.size(); ++i) {
    const std::string_view next = name.substr(i, 3);
    const bool is_escape = next == "%22" || next == "%0D" || next == "%0A";
    plain += is_escape ? from_hex(lower_case(next.substr(1))).value() : std::string(1, name[i]);
    if (is_escape) i += 2;
  }
  return plain;
}

}  // namespace

Result<FormReader> FormReader::for_type(std::string_view content_type, Handlers handlers) {
  const std::string_view boundary = parameter_in(content_type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > 200)
    return malformed_form("its Content-Type has no boundary");
  return FormReader(concat("\r\n--", boundary), std::move(handlers));
}

bool FormReader::pass_content(std::string_view& rest) {
  const auto* found = static_cast<const char*>(
      ::memmem(rest.data(), rest.size(), delimiter_.data(), delimiter_.size()));
  // If no delimiter was found, hold back the last bytes, which may be the start of one.
  const size_t sure = found != nullptr ? static_cast<size_t>(found - rest.data())
                                       : rest.size() - std::min(rest.size(), delimiter_.size() - 1);
  if (place_ == Place::content && sure > 0) handlers_.add(rest.substr(0, sure));
  rest.remove_prefix(sure + (found != nullptr ? delimiter_.size() : 0));
  if (found != nullptr) place_ = Place::headers;
  return found != nullptr;
}

Result<bool> FormReader::read_headers(std::string_view& rest) {
  if (rest.starts_with("--")) {
    place_ = Place::epilogue;
    return false;
  }
  const size_t end = rest.find("\r\n\r\n");
  if (std::min(end, rest.size()) > kLargestPartHead)
    return malformed_form("a part's headers are over the limit of 32 KiB");
  if (end == std::string_view::npos) return false;
  if (!trim(rest.substr(0, rest.find('\r'))).empty())
    return malformed_form("a file holds the boundary");
  std::string_view disposition;
  for (const std::string_view line : split(rest.substr(0, end), '\n')) {
    const std::string name = lower_case(line.substr(0, line.find(':')));
    if (name == "content-disposition") disposition = line;
    if (name == "content-transfer-encoding" && !line.contains("binary") && !line.contains("8bit"))
      return malformed_form("a part is encoded");
  }
  if (parameter_in(disposition, "name") != "file") return malformed_form("a part has another name");
  CARREL_CHECK(handlers_.begin_file(unescaped(parameter_in(disposition, "filename").value_or(""))));
  rest.remove_prefix(end + 4);
  place_ = Place::content;
  return true;
}

Result<> FormReader::feed(std::string_view bytes) {
  if (place_ == Place::epilogue) return {};
  pending_ += bytes;
  std::string_view rest = pending_;
  for (bool more = true; more;) {
    CARREL_TRY(more, place_ == Place::headers ? read_headers(rest) : pass_content(rest));
  }
  pending_.erase(0, pending_.size() - rest.size());
  return {};
}

Result<> FormReader::finish() const {
  if (place_ == Place::epilogue) return {};
  return malformed_form("it was cut short");
}

}  // namespace carrel::frontends::e2b
