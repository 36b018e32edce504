#include "programs/host/standard_streams.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "protocol/host_options.h"

namespace carrel::host {
namespace {

using CopyBuffer = std::array<char, size_t{128} << 10U>;

// Daytona's terminal drops a client that is 256 of its reads behind, whatever their sizes. A read
// can be as small as one write, and the kernel hands a larger write over in parts of about 2 KiB.
// So the window counts a piece for each KiB of each write, and at least one.
class SendWindow {
 public:
  // Blocks until something may be written, and returns how many bytes.
  size_t wait_for_room() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return pieces_.size() < kMostPieces; });
    return (kMostPieces - pieces_.size()) * kPieceSize;
  }

  void add(size_t count) {
    const std::scoped_lock lock(mutex_);
    for (; count > 0; count -= pieces_.back()) pieces_.push_back(std::min(count, kPieceSize));
  }

  void acknowledge(size_t count) {
    const std::scoped_lock lock(mutex_);
    for (; !pieces_.empty() && pieces_.front() <= count; pieces_.pop_front())
      count -= pieces_.front();
    if (!pieces_.empty()) pieces_.front() -= count;
    changed_.notify_one();
  }

 private:
  static constexpr size_t kPieceSize = 1024;
  static constexpr size_t kMostPieces = 192;

  std::mutex mutex_;
  std::condition_variable changed_;
  // The unacknowledged bytes of each piece, oldest first.
  std::deque<size_t> pieces_;
};

// Copies `size` bytes. Returns false if either side ends first.
bool copy_bytes(int from, int to, size_t size) {
  CopyBuffer buffer;
  while (size > 0) {
    const size_t count = read_some(from, buffer.data(), std::min(size, buffer.size())).value_or(0);
    if (count == 0 || write_fully(to, {buffer.data(), count}) != 0) return false;
    size -= count;
  }
  return true;
}

void copy_paced_input(int to, SendWindow& window) {
  wire::PacedHeader header;
  do {
    for (size_t have = 0; have < sizeof header;) {
      char* const rest = reinterpret_cast<char*>(&header) + have;
      const size_t count = read_some(STDIN_FILENO, rest, sizeof header - have).value_or(0);
      if (count == 0) return;
      have += count;
    }
    window.acknowledge(header.acknowledged);
  } while (copy_bytes(STDIN_FILENO, to, header.length));
}

void copy_paced_output(int from, SendWindow& window) {
  CopyBuffer buffer;
  for (;;) {
    const size_t room = std::min(window.wait_for_room(), buffer.size());
    const size_t count = read_some(from, buffer.data(), room).value_or(0);
    window.add(count);
    if (count == 0 || write_fully(STDOUT_FILENO, {buffer.data(), count}) != 0) return;
  }
}

}  // namespace

Result<Fd> join_standard_streams(bool is_paced) {
  CARREL_TRY(SocketPair pair, make_bulk_socket_pair());
  const int ours = pair.ours.release();
  const auto window = is_paced ? std::make_shared<SendWindow>() : nullptr;
  std::thread([ours, window] {
    if (window) copy_paced_input(ours, *window);
    if (!window) copy_bytes(STDIN_FILENO, ours, SIZE_MAX);
    ::shutdown(ours, SHUT_RDWR);
  }).detach();
  std::thread([ours, window] {
    if (window) copy_paced_output(ours, *window);
    if (!window) copy_bytes(ours, STDOUT_FILENO, SIZE_MAX);
    ::shutdown(ours, SHUT_RDWR);
  }).detach();
  return std::move(pair.theirs);
}

}  // namespace carrel::host
