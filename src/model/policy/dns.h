#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace carrel::dns {

// The little of RFC 1035 that a resolver needs which asks nobody else.

inline constexpr uint16_t kTypeA = 1;
inline constexpr uint16_t kTypeAaaa = 28;

struct Question {
  // In lower case, without a final dot.
  std::string name;
  uint16_t type = 0;
  // The query up to the end of its question, which a reply repeats.
  std::string_view asked;
};

// Nothing for a packet that is not one plain question about a host's name.
std::optional<Question> parse_question(std::string_view packet);

// No reply may be cached, so a change of the rules holds at once.
std::string no_such_name(const Question& question);
std::string no_records(const Question& question);
std::string address_reply(const Question& question, uint32_t address);

}  // namespace carrel::dns
