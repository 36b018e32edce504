#include "programs/content/tar_stream.h"

#include <poll.h>
#include <sys/stat.h>

#include <atomic>

#include "lib/base/files.h"
#include "lib/crypto/crypto.h"
#include "programs/content/decompress.h"

namespace carrel::content {
namespace {

constexpr size_t kTarPiece = size_t{256} << 10U;
constexpr size_t kMostWaiting = 32;

}  // namespace

struct TarStream::Shared {
  int input = -1;
  uint64_t largest = 0;
  Error too_large;
  std::atomic<uint64_t> read = 0;
  std::atomic<bool> abandoned = false;

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> waiting;
  // Buffers are reused, because fresh memory would cost a page fault for every 4 KiB.
  std::vector<std::string> spare;
  std::optional<Result<std::string>> outcome;
};

TarStream::TarStream(Work& work, int input, std::string step)
    : work_(work), step_(std::move(step)), shared_(std::make_shared<Shared>()) {
  struct stat status{};
  if (::fstat(input, &status) == 0 && S_ISREG(status.st_mode)) input_size_ = status.st_size;
  shared_->input = input;
  // Work::spend() limits the size of the files. This looser limit on the whole stream also stops
  // endless headers or padding.
  shared_->largest = (2 * std::min(work.largest(), UINT64_MAX / 4)) + (size_t{64} << 20U);
  shared_->too_large = work.too_large().error();
  producer_ = std::thread([shared = shared_] {
    Result<std::string> outcome = produce(*shared);
    const std::lock_guard lock(shared->mutex);
    shared->outcome = std::move(outcome);
    shared->changed.notify_all();
  });
}

TarStream::~TarStream() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->abandoned = true;
  }
  shared_->changed.notify_all();
  producer_.join();
}

Result<std::string> TarStream::produce(Shared& shared) {
  std::string buffer(kTarPiece, '\0');
  const auto read = [&]() -> Result<std::string_view> {
    // Poll with a timeout, so that a silent sender cannot block the destructor and keep the caller
    // from reporting an error.
    pollfd input{.fd = shared.input, .events = POLLIN, .revents = 0};
    while (::poll(&input, 1, 100) == 0) {
      if (shared.abandoned) return std::string_view();
    }
    CARREL_TRY(const size_t count, read_some(shared.input, buffer.data(), buffer.size()));
    shared.read += count;
    return std::string_view(buffer.data(), count);
  };
  CARREL_TRY(const Source plain, decompress(read));
  Sha256 hash;
  std::string piece;
  for (uint64_t total = 0; !shared.abandoned;) {
    CARREL_TRY(const std::string_view bytes, plain());
    if (bytes.empty()) break;
    total += bytes.size();
    if (total > shared.largest) return std::unexpected(shared.too_large);
    hash.add(bytes);
    piece.assign(bytes);
    std::unique_lock lock(shared.mutex);
    shared.changed.wait(lock,
                        [&] { return shared.waiting.size() < kMostWaiting || shared.abandoned; });
    shared.waiting.push_back(std::exchange(piece, {}));
    if (!shared.spare.empty()) {
      piece = std::move(shared.spare.back());
      shared.spare.pop_back();
    }
    shared.changed.notify_all();
  }
  return hash.digest();
}

Result<std::string_view> TarStream::next() {
  work_.progress(step_, shared_->read, input_size_);
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait(lock, [&] { return !shared_->waiting.empty() || shared_->outcome; });
  if (shared_->waiting.empty()) {
    CARREL_CHECK(*shared_->outcome);
    return std::string_view();
  }
  shared_->spare.push_back(std::exchange(current_, std::move(shared_->waiting.front())));
  shared_->waiting.pop_front();
  shared_->changed.notify_all();
  return current_;
}

Result<std::string> TarStream::finish() {
  for (;;) {
    CARREL_TRY(const std::string_view bytes, next());
    if (bytes.empty()) return *shared_->outcome;
  }
}

}  // namespace carrel::content
