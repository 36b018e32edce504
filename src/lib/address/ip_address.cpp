#include "lib/address/ip_address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "lib/base/text.h"

namespace carrel {
namespace {

// From IANA's registries of special-purpose addresses, plus 168.63.129.16, Azure's host service.
constexpr std::string_view kSpecialV4 =
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 "
    "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 "
    "203.0.113.0/24 224.0.0.0/3";
constexpr std::string_view kSpecialV6 = "2001::/23 2001:db8::/32 2002::/16 3fff::/20";

std::vector<IpRange> parse_blocks(std::string_view text) {
  std::vector<IpRange> blocks;
  for (const std::string_view block : split(text, ' '))
    blocks.push_back(IpRange::parse(block).value());
  return blocks;
}

bool is_in_any(const IpAddress& address, const std::vector<IpRange>& blocks) {
  return std::ranges::any_of(blocks, [&](const IpRange& block) { return block.contains(address); });
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  if (text.contains('\0')) return std::nullopt;
  const std::string spelled = concat(text.contains(':') ? "" : "::ffff:", text);
  IpAddress address;
  if (text.find_first_of(".:") == std::string_view::npos ||
      ::inet_pton(AF_INET6, spelled.c_str(), address.bytes.data()) != 1) {
    return std::nullopt;
  }
  return address;
}

IpAddress IpAddress::from_v4(uint32_t number) {
  IpAddress address;
  address.bytes[10] = address.bytes[11] = 0xFF;
  for (size_t i = 0; i < 4; ++i) address.bytes[15 - i] = static_cast<uint8_t>(number >> (8 * i));
  return address;
}

uint32_t IpAddress::v4() const {
  uint32_t number = 0;
  for (size_t i = 12; i < 16; ++i) number = (number << 8U) | bytes[i];
  return number;
}

bool IpAddress::is_v4() const { return *this == from_v4(v4()); }

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? 12 : 0], buffer.data(), buffer.size());
  return buffer.data();
}

bool IpAddress::is_local() const {
  if (is_v4()) return bytes[12] == 127 || v4() == 0;
  return std::ranges::count(bytes.begin(), bytes.end() - 1, 0) == 15 && bytes[15] <= 1;
}

bool IpAddress::is_public() const {
  static const auto special_v4 = parse_blocks(kSpecialV4);
  static const auto special_v6 = parse_blocks(kSpecialV6);
  static const auto translated_v4 = parse_blocks("64:ff9b::/96");
  static const auto global_v6 = parse_blocks("2000::/3");
  if (is_v4()) return !is_in_any(*this, special_v4);
  if (is_in_any(*this, translated_v4)) return from_v4(v4()).is_public();
  return is_in_any(*this, global_v6) && !is_in_any(*this, special_v6);
}

std::optional<IpRange> IpRange::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const auto first = IpAddress::parse(text.substr(0, slash));
  if (!first) return std::nullopt;
  if (slash == std::string_view::npos) return IpRange{*first, 128};
  const size_t implied = text.contains(':') ? 0 : 96;
  const auto bits = parse_unsigned(text.substr(slash + 1));
  if (!bits || *bits > 128 - implied) return std::nullopt;
  return IpRange{*first, *bits == 0 ? 0 : implied + *bits};
}

bool IpRange::contains(const IpAddress& address) const {
  if (address.is_v4() != first.is_v4()) return is_everything();
  for (size_t bit = 0; bit < bits; ++bit) {
    if (((address.bytes[bit / 8] ^ first.bytes[bit / 8]) & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

}  // namespace carrel
