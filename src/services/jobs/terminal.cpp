#include "services/jobs/terminal.h"

#include "ipc/content_job.h"
#include "lib/base/text.h"
#include "protocol/codec.h"

namespace carrel::jobs {
namespace {

constexpr size_t kMostUndrawn = size_t{1} << 20U;
constexpr size_t kMostUnsentOutput = size_t{256} << 10U;
// A viewer behind a dead ssh connection must not hold the command up.
constexpr auto kPatienceWithViewer = std::chrono::seconds(5);

bool is_same_size(TerminalSize one, TerminalSize other) {
  return one.rows == other.rows && one.columns == other.columns;
}

}  // namespace

Terminal::Terminal(Loop& loop, std::string folder, std::shared_ptr<Channel> call, TerminalSize size)
    : changed(loop),
      loop_(loop),
      folder_(std::move(folder)),
      call_(std::move(call)),
      size_(size),
      drawing_(loop) {}

Task<> Terminal::take_output(const wire::Frame* frame) {
  const auto deadline = Clock::now() + kPatienceWithViewer;
  while (viewer_ && !viewer_->is_stale && viewer_->unsent.size() > kMostUnsentOutput) {
    viewer_->is_stale = Clock::now() >= deadline;
    if (!viewer_->is_stale) co_await changed.wait_until(deadline);
  }
  const Mutex::Lock lock = co_await drawing_.lock();
  if (output_.empty() || !is_same_size(output_.back().size, size_)) output_.push_back({size_});
  Viewer* const viewer = viewer_ && !viewer_->is_stale ? viewer_.get() : nullptr;
  const std::string passed = filter_.pass(frame->payload, &output_.back().bytes);
  if (viewer != nullptr) {
    viewer->unsent += passed;
    viewer->modes = filter_.modes();
  }
  changed.notify();
  undrawn_ += frame->payload.size() + sizeof(wire::TerminalOutput);
  if (undrawn_ > kMostUndrawn) co_await compact();
}

Task<wire::ScreenPicture> Terminal::compact() {
  const TerminalSize size = output_.emplace_back(size_).size;
  const wire::ContentCall call = wire::DrawScreen{std::exchange(output_, {})};
  Result<wire::ScreenPicture> drawn =
      co_await ask_content<wire::ScreenPicture>(&loop_, call, folder_, "");
  if (!drawn) {
    drawn = wire::ScreenPicture{.screen =
                                    "\033[H\033[2Jcarrel: the screen could not be drawn again\r\n"};
    // Most programs draw themselves again when their terminal's size changes.
    const TerminalSize smaller{size.rows, static_cast<uint16_t>(size.columns - 1)};
    call_->send(wire::Kind::resize, wire::Stream::in, wire::encode(smaller));
    call_->send(wire::Kind::resize, wire::Stream::in, wire::encode(size));
  }
  output_.push_back({size, concat(drawn->history, drawn->screen, filter_.modes().entering())});
  undrawn_ = 0;
  co_return std::move(*drawn);
}

Task<> Terminal::redraw(Viewer* viewer, bool with_history) {
  const Mutex::Lock lock = co_await drawing_.lock();
  const wire::ScreenPicture picture = co_await compact();
  viewer->unsent +=
      concat(viewer->modes.leaving(), with_history ? "\r" + picture.history : "\033[H",
             picture.screen, filter_.modes().entering());
  viewer->modes = filter_.modes();
  viewer->is_stale = false;
}

void Terminal::end(Result<Exit> exit) {
  ending_ = std::move(exit);
  changed.notify();
}

std::shared_ptr<Terminal::Viewer> Terminal::attach(TerminalSize size) {
  if (viewer_) viewer_->is_replaced = true;
  viewer_ = std::make_shared<Viewer>();
  viewer_->is_stale = !output_.empty() || !drawing_.is_free();
  resize(size);
  changed.notify();
  return viewer_;
}

void Terminal::detach(const Viewer& viewer) {
  if (viewer_.get() == &viewer) viewer_.reset();
  changed.notify();
}

void Terminal::resize(TerminalSize size) {
  size_ = size;
  call_->send(wire::Kind::resize, wire::Stream::in, wire::encode(size));
}

}  // namespace carrel::jobs
