// Parsers that take a stream in pieces. Where the pieces are cut must never change what they read.
#include "frontends/e2b/form.h"
#include "frontends/e2b/message_reader.h"
#include "lib/json/line_reader.h"
#include "lib/net/event_stream.h"
#include "protocol/codec.h"
#include "protocol/file_records.h"
#include "protocol/guest_calls.h"
#include "protocol/notes.h"
#include "protocol/session.h"
#include "target.h"

namespace carrel::fuzz {
namespace {

using namespace std::string_literals;
using Pieces = std::vector<std::string_view>;

struct Reading {
  std::vector<std::string> items;
  bool failed = false;
  bool operator==(const Reading&) const = default;
};

// The input's first byte is the size of the pieces.
template <Reading (*read)(const Pieces&)>
void however_it_is_cut(std::string_view input) {
  if (input.empty()) return;
  const size_t size = 1 + static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  Pieces pieces;
  for (size_t at = 0; at < input.size(); at += size) pieces.push_back(input.substr(at, size));
  require(read(pieces) == read({input}), "pieces read as the whole does");
}

// Two spellings of one message would let a check and a use disagree.
template <class... Message>
void check_one_spelling(const std::string& payload) {
  const auto check = [&](const auto& message) {
    require(!message || wire::encode(*message) == payload, "a message has one spelling");
  };
  (check(wire::decode<Message>(payload)), ...);
}

template <wire::Role role>
Reading read_frames(const Pieces& pieces) {
  wire::Session session(role);
  session.feed(wire::Session(role).output().bytes);
  if (role == wire::Role::caller) {
    session.send_data(session.open("first"), wire::Stream::in, "input");
    session.close(session.open("second"));
    session.open("third");
  }
  Reading reading;
  for (const std::string_view piece : pieces) {
    session.feed(piece);
    for (auto next = session.next(); !next || *next; next = session.next()) {
      if (!is_accepted(next)) return {reading.items, true};
      const wire::Frame& frame = **next;
      require(frame.kind != wire::Kind::handoff, "a handoff needs a descriptor");
      check_one_spelling<wire::GuestNote, wire::DaemonNote, wire::GuestCall, wire::FileFacts,
                         wire::FileChange, Exit, Error>(frame.payload);
      if (frame.kind == wire::Kind::data)
        session.consumed(frame.channel, frame.stream, frame.payload.size());
      reading.items.push_back(
          concat(wire::encode(frame.kind), wire::encode(frame.channel), frame.payload));
    }
  }
  return reading;
}

void check_frames(std::string_view input) {
  however_it_is_cut<read_frames<wire::Role::caller>>(input);
  however_it_is_cut<read_frames<wire::Role::callee>>(input);
}

std::vector<std::string> frame_seeds() {
  using wire::Kind;
  const auto frame = [](Kind kind, uint32_t channel, wire::Stream stream, const std::string& text) {
    return wire::encode(wire::Header{static_cast<uint32_t>(text.size()), channel, kind, stream}) +
           text;
  };
  const auto in = wire::Stream::in;
  const auto out = wire::Stream::out;
  wire::Execute execute;
  execute.command.argv = {"sh", "-c", "true"};
  const Error error{Code::not_found, "no such file", "look"};
  return {
      concat(
          "\3", frame(Kind::data, 1, out, "hello"), frame(Kind::eof, 1, out, ""),
          frame(Kind::credit, 1, in, wire::encode(uint32_t{5})),
          frame(Kind::note, 0, in, wire::encode(wire::GuestNote(wire::Dial{1, 1, "a.test", 80}))),
          frame(Kind::result, 1, in, wire::encode(Exit{.code = 127, .not_executed = error})),
          frame(Kind::failure, 3, in, wire::encode(error))),
      concat("\5", frame(Kind::open, 1, in, wire::encode(wire::GuestCall(execute))),
             frame(Kind::note, 0, in, wire::encode(wire::DaemonNote(wire::Rules{{{"a.test", 0}}}))),
             frame(Kind::data, 1, in, "input"), frame(Kind::ping, 0, in, ""),
             frame(Kind::close, 1, in, "")),
  };
}

Reading read_connect(const Pieces& pieces) {
  frontends::e2b::MessageReader reader;
  Reading reading;
  for (const std::string_view piece : pieces) {
    reader.feed(piece);
    for (auto next = reader.next(); !next || *next; next = reader.next()) {
      if (!is_accepted(next)) return {reading.items, true};
      reading.items.push_back(json::serialize(**next));
    }
  }
  reading.failed = !is_accepted(reader.finish());
  return reading;
}

std::vector<std::string> connect_seeds() {
  return {concat("\2", net::envelope(0, R"({"start":{"process":{"pid":7}}})"),
                 net::envelope(0, R"({"data":["\u00e9",1.5e3,null,true]})")),
          "\0"s + net::envelope(2, "{}")};
}

constexpr size_t kSmallLimit = 200;

Reading read_events(const Pieces& pieces) {
  net::EventStreamReader reader(kSmallLimit);
  Reading reading;
  for (const std::string_view piece : pieces) {
    const auto events = reader.feed(piece);
    // An error takes the earlier events of its piece with it.
    if (!is_accepted(events)) return {{}, true};
    for (const std::string& event : *events) {
      require(!event.empty() && event.size() <= kSmallLimit, "an event is within the limit");
      reading.items.push_back(event);
    }
  }
  return reading;
}

Reading read_lines(const Pieces& pieces) {
  LineReader reader(kSmallLimit);
  Reading reading;
  const auto keep = [&](const std::vector<Line>& lines) {
    for (const Line& line : lines) {
      require(line.text.size() <= kSmallLimit, "a line is within the limit");
      reading.items.push_back(line.too_large ? "\n" + line.id : line.text);
    }
  };
  for (const std::string_view piece : pieces) keep(reader.feed(piece));
  keep(reader.finish());
  return reading;
}

// The two ways in which an MCP server's messages come.
void check_events(std::string_view input) {
  however_it_is_cut<read_events>(input);
  however_it_is_cut<read_lines>(input);
}

std::vector<std::string> event_seeds() {
  return {
      "\1\xEF\xBB\xBF"
      "data: {\"a\":1}\r\n\r\n: note\nevent: x\ndata:one\ndata: two\n\ndata: cut",
      concat("\7{\"params\":{\"id\":\"", std::string(kSmallLimit, 'x'), "\"},\"id\":7}\n{}\n")};
}

Reading read_form(const Pieces& pieces) {
  Reading reading;
  const auto begin_file = [&](const std::string& name) -> Result<> {
    reading.items.push_back(concat(name.size(), " ", name));
    return {};
  };
  const auto add = [&](std::string_view bytes) {
    reading.items.at(reading.items.size() - 1) += bytes;
  };
  auto reader =
      frontends::e2b::FormReader::for_type("multipart/form-data; boundary=b", {begin_file, add});
  for (const std::string_view piece : pieces) {
    if (!is_accepted(reader->feed(piece))) return {{}, true};
  }
  return is_accepted(reader->finish()) ? reading : Reading{{}, true};
}

std::vector<std::string> form_seeds() {
  const std::string head = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=";
  return {concat("\2", head, "\"/a%22b\"\r\nContent-Transfer-Encoding: binary\r\n\r\none\r\n", head,
                 "c\r\n\r\n\r\n--b--\r\n")};
}

constexpr auto kStreamTargets = std::to_array<Target>({
    {"frames", check_frames, frame_seeds},
    {"connect", however_it_is_cut<read_connect>, connect_seeds},
    {"events", check_events, event_seeds},
    {"forms", however_it_is_cut<read_form>, form_seeds},
});

}  // namespace

std::span<const Target> stream_targets() { return kStreamTargets; }

}  // namespace carrel::fuzz
