#include "model/policy/dns.h"

#include "lib/base/text.h"

namespace carrel::dns {
namespace {

constexpr size_t kHeaderBytes = 12;
constexpr uint16_t kRecursionDesired = 0x0100;
constexpr uint16_t kNameError = 3;
constexpr uint16_t kServerFailure = 2;

uint16_t number_at(std::string_view packet, size_t at) {
  return static_cast<uint16_t>((static_cast<uint8_t>(packet[at]) << 8U) |
                               static_cast<uint8_t>(packet[at + 1]));
}

std::string in_network_order(std::initializer_list<uint32_t> halves) {
  std::string bytes;
  for (const uint32_t half : halves)
    bytes += {static_cast<char>(half >> 8U), static_cast<char>(half)};
  return bytes;
}

std::string reply_to(const Question& question, uint16_t code, uint16_t answers) {
  // 0x8480 sets QR (a response), AA (authoritative) and RA (recursion available).
  const uint32_t flags = 0x8480U | (number_at(question.asked, 2) & kRecursionDesired) | code;
  return concat(in_network_order({number_at(question.asked, 0), flags, 1, answers, 0, 0}),
                question.asked.substr(kHeaderBytes));
}

}  // namespace

std::optional<Question> parse_question(std::string_view packet) {
  const bool is_query = packet.size() > kHeaderBytes && (number_at(packet, 2) & 0xF800U) == 0;
  if (!is_query || number_at(packet, 4) != 1) return std::nullopt;
  Question question;
  size_t at = kHeaderBytes;
  while (at < packet.size() && packet[at] != 0) {
    const auto size = static_cast<uint8_t>(packet[at]);
    const std::string label = lower_case(packet.substr(at + 1, size));
    if (size > 63 ||
        label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string::npos)
      return std::nullopt;
    question.name += concat(question.name.empty() ? "" : ".", label);
    at += 1 + size;
  }
  if (at + 5 > packet.size() || question.name.size() > 253) return std::nullopt;
  question.type = number_at(packet, at + 1);
  question.asked = packet.substr(0, at + 5);
  return question;
}

bool is_forwarded(uint16_t type) { return type == 15 || type == 16 || type == 33; }

std::string_view host_of(std::string_view name) {
  // RFC 6335 gives a service's name 15 characters.
  const size_t dot = name.find('.');
  const bool names_service =
      name.starts_with('_') && dot <= 16 &&
      (name.substr(dot).starts_with("._tcp.") || name.substr(dot).starts_with("._udp."));
  return names_service ? name.substr(dot + 6) : name;
}

std::string forwarded_reply(const Question& question, std::string reply) {
  const std::string_view asked = question.asked.substr(kHeaderBytes);
  if (reply.size() < question.asked.size()) return reply_to(question, kServerFailure, 0);
  // The asker checks its id, and the letter case of its name.
  return reply.replace(0, 2, question.asked.substr(0, 2))
      .replace(kHeaderBytes, asked.size(), asked);
}

std::string no_such_name(const Question& question) { return reply_to(question, kNameError, 0); }

std::string no_records(const Question& question) { return reply_to(question, 0, 0); }

std::string address_reply(const Question& question, uint32_t address) {
  // The record is a pointer to the question's name, the type, the class, a TTL of zero, the data's
  // length and the address.
  return reply_to(question, 0, 1) +
         in_network_order({0xC000U | kHeaderBytes, kTypeA, 1, 0, 0, 4, address >> 16U, address});
}

}  // namespace carrel::dns
