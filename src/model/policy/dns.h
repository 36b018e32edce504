#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace carrel::dns {

// The subset of RFC 1035 that a resolver needs if it answers queries for addresses itself.

inline constexpr uint16_t kTypeA = 1;
inline constexpr uint16_t kTypeAaaa = 28;
inline constexpr size_t kLargestReply = 4096;

// Whether the daemon looks up records of this type, which are MX, TXT and SRV.
bool is_forwarded(uint16_t type);
// Returns NAME for "_SERVICE._tcp.NAME", and any other name as it is.
std::string_view host_of(std::string_view name);

// The one question of a DNS query. `asked` points into the packet, which must outlive it.
struct Question {
  // In lower case, without a final dot.
  std::string name;
  uint16_t type = 0;
  // The query up to the end of its question, which a reply repeats.
  std::string_view asked;
};

// Returns nullopt unless the packet is a standard query with one question about a host name.
std::optional<Question> parse_question(std::string_view packet);

// None of these replies may be cached, so a change of the rules takes effect at once.
std::string no_such_name(const Question& question);
std::string no_records(const Question& question);
std::string address_reply(const Question& question, uint32_t address);
// Makes the reply that the daemon got into one to `question`. An empty one is a failure.
std::string forwarded_reply(const Question& question, std::string reply);

}  // namespace carrel::dns
