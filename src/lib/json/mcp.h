#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace carrel::mcp_words {

// What Carrel's MCP server and its MCP client both need to know of the protocol.

inline constexpr std::string_view kStatelessVersion = "2026-07-28";
// The protocol versions that begin with an `initialize` handshake, newest first.
inline constexpr auto kHandshakeVersions =
    std::to_array<std::string_view>({"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"});

inline constexpr std::string_view kVersionKey = "io.modelcontextprotocol/protocolVersion";
inline constexpr std::string_view kCapabilitiesKey = "io.modelcontextprotocol/clientCapabilities";
inline constexpr std::string_view kClientInfoKey = "io.modelcontextprotocol/clientInfo";
inline constexpr std::string_view kServerInfoKey = "io.modelcontextprotocol/serverInfo";
inline constexpr std::string_view kSubscriptionKey = "io.modelcontextprotocol/subscriptionId";

inline constexpr std::string_view kListChanged = "notifications/tools/list_changed";
// A header value that is not plain ASCII is sent as base64 between these two markers.
inline constexpr std::string_view kEncodedStart = "=?base64?";
inline constexpr std::string_view kEncodedEnd = "?=";

inline bool is_handshake_version(std::string_view version) {
  return std::ranges::count(kHandshakeVersions, version) > 0;
}

}  // namespace carrel::mcp_words
