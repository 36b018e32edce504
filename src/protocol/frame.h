#pragma once

#include <cstdint>
#include <string>

#include "lib/base/fd.h"
#include "lib/base/fields.h"

namespace carrel::wire {

// Raise this with any change to a frame or a message, except Hello, which must never change.
inline constexpr uint32_t kProtocolVersion = 7;
inline constexpr std::string_view kMagic = "carrel";

// The most unacknowledged bytes on one stream of one channel. It equals ssh's window, so that a
// long round trip slows a transfer no more than it slows scp.
inline constexpr size_t kWindow = size_t{2} << 20U;
inline constexpr size_t kLargestData = size_t{64} << 10U;
// A request carries argv, variables and perhaps an environment file.
inline constexpr size_t kLargestRequest = size_t{8} << 20U;

// A caller opens channels, and a callee answers on them.
enum class Role : uint8_t { caller, callee };

// The kinds of frame. Each comment says which side sends the frame, and what its payload is.
enum class Kind : uint8_t {
  hello,    // both, first: Hello
  open,     // caller: a request, on a new channel
  data,     // the stream's writer: bytes
  eof,      // the stream's writer
  credit,   // the stream's reader: a count of bytes that it has passed on
  resize,   // caller: TerminalSize
  handoff,  // callee: the rest of this stream is in the attached pipe
  result,   // callee, last: the reply
  failure,  // callee, last: Error
  close,    // caller, last. Before the reply it cancels the work.
  ping,     // caller
  pong,     // callee
  tell,     // callee: lines for standard error, perhaps none. One at a time on a channel.
  told,     // caller: whether those, and all output before them, were written
  note,     // both, on no channel: see notes.h
  started,  // callee, once and only if asked: the id of the process, which has reached its program
  last = started,
};

// The caller writes `in`; the callee writes `out` and `err`.
enum class Stream : uint8_t { in, out, err, last = err };

// The kHeaderSize bytes that precede each frame's payload. `length` is the size of the payload.
struct Header {
  uint32_t length = 0;
  uint32_t channel = 0;
  Kind kind = Kind::hello;
  Stream stream = Stream::in;
  bool has_descriptor = false;
  uint8_t reserved = 0;
  CARREL_FIELDS(length, channel, kind, stream, has_descriptor, reserved)
};
inline constexpr size_t kHeaderSize = 12;

// The payload of each side's first frame. Both sides must have the same protocol and version.
struct Hello {
  std::string magic;
  uint32_t protocol = 0;
  std::string version;
  CARREL_FIELDS(magic, protocol, version)
};

// A decoded frame, with the descriptor that was attached to it, if any.
struct Frame {
  Kind kind = Kind::data;
  uint32_t channel = 0;
  Stream stream = Stream::in;
  std::string payload;
  Fd descriptor;
};

}  // namespace carrel::wire
