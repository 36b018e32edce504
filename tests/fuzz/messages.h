#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/byte_reader.h"
#include "lib/base/text.h"

// Messages of TLS (RFC 8446), WebSocket (RFC 6455) and the ssh agent, for seeds and unit tests.
namespace carrel::fuzz {

inline std::string counted(size_t width, std::string_view text) {
  return concat(big_endian(text.size(), width), text);
}

inline std::string tls_extension(uint64_t kind, std::string_view content) {
  return big_endian(kind, 2) + counted(2, content);
}

inline std::string name_extension(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += big_endian(0, 1) + counted(2, name);
  return tls_extension(0, counted(2, list));
}

inline std::string hello_message(std::string_view extensions) {
  return "\1" + counted(3, concat("\3\3", std::string(32, 'r'), counted(1, "session"),
                                  counted(2, "\x13\1"), counted(1, big_endian(0, 1)),
                                  extensions.empty() ? "" : counted(2, extensions)));
}

inline std::string tls_records(std::string_view message, size_t size = 16384) {
  std::string records;
  for (size_t at = 0; at < message.size(); at += size)
    records += "\x16\3\1" + counted(2, message.substr(at, size));
  return records;
}

// `first` holds the final bit and the opcode.
inline std::string server_frame(uint8_t first, std::string_view payload) {
  return big_endian(first, 1) + (payload.size() < 126     ? counted(1, payload)
                                 : payload.size() < 65536 ? "\x7E" + counted(2, payload)
                                                          : "\x7F" + counted(8, payload));
}

// Each whole message as its opcode and its payload, or nullopt if a frame is cut short.
inline std::optional<std::vector<std::string>> websocket_messages(std::string_view frames) {
  std::vector<std::string> messages;
  std::string data;
  for (ByteReader reader(frames); !reader.rest().empty();) {
    const uint64_t first = reader.number(1);
    const uint64_t size = reader.number(1);
    const std::string_view payload =
        size < 126 ? reader.bytes(size) : reader.counted(size == 126 ? 2 : 8);
    if (!reader.is_whole()) return std::nullopt;
    const uint64_t opcode = first & 0x0FU;
    if (opcode >= 8) {
      messages.push_back(concat(opcode, " ", payload));
      continue;
    }
    data += concat(opcode == 0 ? "" : concat(opcode, " "), payload);
    if ((first & 0x80U) != 0) messages.push_back(std::exchange(data, ""));
  }
  return messages;
}

inline std::string bind_request(std::string_view host_key, std::string_view session,
                                bool is_forwarded = false) {
  return concat("\x1B", counted(4, "session-bind@openssh.com"), counted(4, host_key),
                counted(4, session), counted(4, "signature"), big_endian(is_forwarded ? 1 : 0, 1));
}

inline std::string sign_request(std::string_view data) {
  return concat("\x0D", counted(4, "user key"), counted(4, data), big_endian(0, 4));
}

inline std::string login_data(std::string_view session) {
  return concat(counted(4, session), big_endian(50, 1), counted(4, "git"),
                counted(4, "ssh-connection"), counted(4, "publickey"), "\1",
                counted(4, "ssh-ed25519"), counted(4, "user key"));
}

}  // namespace carrel::fuzz
