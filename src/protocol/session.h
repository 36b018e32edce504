#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "protocol/frame.h"

namespace carrel::wire {

// One end of the wire protocol, without any I/O: it turns bytes into checked frames, and frames
// into bytes. Every rule about what a peer may send is enforced here, so the memory held for a peer
// is bounded whatever the peer does.
class Session {
 public:
  // Queues our hello. A caller may send requests before the peer's hello has arrived.
  explicit Session(Role role);

  void feed(std::string_view bytes, std::vector<Fd> descriptors = {});

  // The next frame for the application, if a whole one has arrived. Pings are answered, and frames
  // that crossed our `close` are dropped. After an error the session is unusable.
  Result<std::optional<Frame>> next();

  bool greeted() const { return greeted_; }

  uint32_t open(std::string_view request, Fd descriptor = {});
  void close(uint32_t channel);
  void ping();
  void note(std::string_view payload, Fd descriptor = {});

  // How many bytes the peer will take on a stream now.
  size_t room(uint32_t channel, Stream stream) const;
  // `bytes` must fit in room().
  void send_data(uint32_t channel, Stream stream, std::string_view bytes);
  // Queues an eof, resize, handoff, tell, told, started, result or failure frame. Does nothing on a
  // channel that has ended.
  void send(Frame frame);
  // Says that received bytes have been passed on, so that the peer may send more.
  void consumed(uint32_t channel, Stream stream, size_t count);

  // The bytes to write next, and a descriptor (or -1) to attach to them.
  struct Output {
    std::string_view bytes;
    int descriptor;
  };
  Output output() const;
  void wrote(size_t count);
  size_t backlog() const { return backlog_; }
  size_t unparsed() const { return input_.size() - parsed_; }
  size_t open_channels() const { return channels_.size(); }

 private:
  struct Flow {
    size_t outstanding = 0;  // sent or received, and not yet credited
    size_t owed = 0;         // consumed here, and not yet credited
    bool ended = false;
  };
  struct Channel {
    std::array<Flow, 3> flows;
    bool answered = false;
    bool owes_told = false;
    bool started = false;
    Flow& flow(Stream stream) { return flows.at(static_cast<size_t>(stream)); }
  };
  struct Segment {
    std::string bytes;
    size_t written = 0;
    Fd descriptor;
  };

  Result<std::optional<Frame>> parse();
  Result<> check_header(const Header& header) const;
  Result<> accept_hello(const Frame& frame);
  // Checks a frame and updates the state. Returns false if the application need not see the frame.
  Result<bool> admit(const Frame& frame);
  Result<> admit_on(Channel& channel, const Frame& frame);
  // False if there is no such channel.
  bool forget(uint32_t channel);
  bool peer_writes(Stream stream) const {
    return (stream == Stream::in) == (role_ == Role::callee);
  }
  void queue(Kind kind, uint32_t channel, Stream stream, std::string_view payload,
             Fd descriptor = {});

  Role role_;
  bool greeted_ = false;
  uint32_t last_channel_ = 0;
  std::map<uint32_t, Channel> channels_;
  std::string input_;
  size_t parsed_ = 0;
  std::vector<Fd> descriptors_;
  std::deque<Segment> output_;
  size_t backlog_ = 0;
  size_t sent_outstanding_ = 0;
};

}  // namespace carrel::wire
