#include "model/policy/first_bytes.h"

#include <set>

#include "lib/base/byte_reader.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kLargestOpening = size_t{64} << 10U;
constexpr size_t kMostHelloRecords = 2048;
constexpr size_t kLongestMethod = 32;
constexpr char kHandshakeRecord = 0x16;
constexpr char kClientHello = 1;
constexpr uint64_t kServerNameExtension = 0;
constexpr uint64_t kProtocolsExtension = 16;

std::unexpected<Error> malformed_hello() {
  return fail(Code::protocol_error, "the program's TLS hello is malformed, or over 64 KiB");
}

Protocol protocol_of_binary(std::string_view bytes) {
  const auto first = static_cast<uint8_t>(bytes[0]);
  const bool is_record = first >= 0x14 && first <= 0x17;
  const bool may_be_ssl2 = first >= 0x80 && first < 0x84;
  if (!is_record && !may_be_ssl2) return Protocol::other;
  if (is_record && bytes.size() >= 2 && bytes[1] == 3) return Protocol::tls;
  if (bytes.size() < (first == kHandshakeRecord ? 6 : may_be_ssl2 ? 4 : 2))
    return Protocol::undecided;
  const bool is_hello = may_be_ssl2 ? bytes[2] == kClientHello && bytes[3] == 3
                                    : first == kHandshakeRecord && bytes[5] == kClientHello;
  return is_hello ? Protocol::tls : Protocol::other;
}

Result<ClientHello> read_hello(std::string_view message) {
  ByteReader reader(message);
  // The version and the random bytes, the session, the cipher suites and the compression methods.
  reader.bytes(34);
  for (const size_t width : {1, 2, 1}) reader.counted(width);
  ByteReader extensions(reader.rest().empty() ? "" : reader.counted(2));
  ClientHello hello;
  std::set<uint64_t> seen;
  while (!extensions.rest().empty()) {
    const uint64_t kind = extensions.number(2);
    ByteReader content(extensions.counted(2));
    if (!seen.insert(kind).second) return malformed_hello();
    if (kind != kServerNameExtension && kind != kProtocolsExtension) continue;
    ByteReader list(content.counted(2));
    if (kind == kServerNameExtension) hello.name = list.number(1) == 0 ? list.counted(2) : "";
    while (kind == kProtocolsExtension && !list.rest().empty())
      hello.protocols.emplace_back(list.counted(1));
    // Servers differ in which of two names they take.
    if (!list.is_whole() || !list.rest().empty() || !content.is_whole() || !content.rest().empty())
      return malformed_hello();
  }
  if (!reader.is_whole() || !reader.rest().empty() || !extensions.is_whole())
    return malformed_hello();
  return hello;
}

}  // namespace

Protocol protocol_of(std::string_view bytes) {
  const size_t start = bytes.find_first_not_of("\r\n \t");
  const Protocol waiting = bytes.size() > kLargestOpening ? Protocol::http1 : Protocol::undecided;
  if (start == std::string_view::npos) return waiting;
  const std::string_view line = bytes.substr(start, bytes.find('\n', start) - start);
  const std::string_view method = line.substr(0, line.find_first_of(" \t\r\v\f"));
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (!std::ranges::all_of(method, is_visible)) return protocol_of_binary(bytes);
  // Some servers answer a method of any length, and keep the connection for the next request.
  if (method.size() > kLongestMethod &&
      method.find_first_of("\"(),/:;<=>?@[\\]{}") != std::string_view::npos)
    return Protocol::other;
  if (start + line.size() == bytes.size()) return waiting;
  if (line == "PRI * HTTP/2.0\r") return Protocol::http2;
  std::string words = lower_case(trim(line));
  std::ranges::replace_if(
      words, [](char letter) { return std::string_view("\t\r\v\f").contains(letter); }, ' ');
  // HTTP/0.9 has no version.
  return words.starts_with("http/") || words.contains(" http/") || words.starts_with("get http://")
             ? Protocol::http1
             : Protocol::other;
}

bool is_usual_start(std::string_view bytes) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"\x16", "GET /", "HEAD /", "POST /", "PUT /", "PATCH /", "DELETE /", "OPTIONS ", "PRI * "});
  return std::ranges::any_of(kStarts, [&](std::string_view start) {
    return bytes.starts_with(start) || start.starts_with(bytes);
  });
}

bool is_http2_greeting(std::string_view bytes) {
  // A short SETTINGS frame, with no flag, on stream zero.
  return bytes.size() >= 9 && bytes[0] == 0 && bytes[1] == 0 &&
         bytes.substr(3, 6) == std::string_view("\4\0\0\0\0\0", 6);
}

Result<std::optional<ClientHello>> parse_client_hello(std::string_view bytes) {
  ByteReader records(bytes);
  std::string message;
  for (size_t count = 0; count < kMostHelloRecords; ++count) {
    if (records.rest().empty()) return std::nullopt;
    if (records.number(1) != kHandshakeRecord) break;
    records.number(2);
    const std::string_view fragment = records.counted(2);
    if (!records.is_whole()) return std::nullopt;
    message += fragment;
    if (fragment.empty() || message[0] != kClientHello || message.size() > kLargestOpening) break;
    ByteReader handshake(std::string_view(message).substr(1));
    const std::string_view body = handshake.counted(3);
    if (!handshake.is_whole()) continue;
    if (!handshake.rest().empty()) break;
    CARREL_TRY(ClientHello hello, read_hello(body));
    return hello;
  }
  return malformed_hello();
}

}  // namespace carrel
