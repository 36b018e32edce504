#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace carrel {

struct IpAddress {
  // An IPv4 address is held in its mapped form, so that it has no second spelling.
  std::array<uint8_t, 16> bytes{};

  // Dotted decimal, or IPv6 without brackets.
  static std::optional<IpAddress> parse(std::string_view text);
  static IpAddress from_v4(uint32_t number);

  bool is_v4() const;
  uint32_t v4() const;
  std::string text() const;

  // Loopback, or the unspecified address, which leads there too.
  bool is_local() const;
  // False for private, loopback, link-local, multicast and reserved addresses, and for those that
  // could carry one.
  bool is_public() const;

  bool operator==(const IpAddress&) const = default;
};

struct IpRange {
  IpAddress first;
  // Of the 128, that its addresses have in common.
  size_t bits = 0;

  // An address, alone or with /BITS. 0.0.0.0/0 is all addresses, of both kinds.
  static std::optional<IpRange> parse(std::string_view text);
  bool contains(const IpAddress& address) const;
  bool is_everything() const { return bits == 0 && first.is_v4(); }
  bool operator==(const IpRange&) const = default;
};

}  // namespace carrel
