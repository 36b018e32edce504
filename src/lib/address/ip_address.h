#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace carrel {

// An IPv4 or IPv6 address.
struct IpAddress {
  // An IPv4 address is stored in its IPv4-mapped form (::ffff:a.b.c.d), so that each address has
  // one representation.
  std::array<uint8_t, 16> bytes{};

  // Dotted decimal, or IPv6 without brackets.
  static std::optional<IpAddress> parse(std::string_view text);
  static IpAddress from_v4(uint32_t number);

  bool is_v4() const;
  uint32_t v4() const;
  std::string text() const;

  // True for loopback, and for the unspecified address (0.0.0.0 or ::), which also reaches this
  // machine.
  bool is_local() const;
  // False for private, loopback, link-local, multicast and reserved addresses, and for IPv6
  // addresses that could embed such an IPv4 address.
  bool is_public() const;

  bool operator==(const IpAddress&) const = default;
};

// A CIDR block of addresses.
struct IpRange {
  IpAddress first;
  // The prefix length, out of 128 bits even for an IPv4 range.
  size_t bits = 0;

  // Parses ADDRESS or ADDRESS/BITS. 0.0.0.0/0 matches every address, IPv6 as well as IPv4.
  static std::optional<IpRange> parse(std::string_view text);
  bool contains(const IpAddress& address) const;
  bool is_everything() const { return bits == 0 && first.is_v4(); }
  bool operator==(const IpRange&) const = default;
};

}  // namespace carrel
