#pragma once

#include "ipc/link.h"
#include "model/text/terminal_filter.h"
#include "protocol/content_calls.h"

namespace carrel::jobs {

// The terminal of a command that outlives its viewers. It keeps what it takes to draw the screen
// again. carrel-content does that drawing, so that no emulator reads a sandbox's bytes in the
// daemon.
class Terminal {
 public:
  // The one caller who sees it.
  struct Viewer {
    // Whole characters and escape sequences only.
    std::string unsent;
    // The modes that hold once `unsent` has been sent.
    TerminalModes modes;
    // Output is no longer added to `unsent`, until the next redraw().
    bool is_stale = false;
    bool is_replaced = false;
  };

  // `folder` is the local provider's.
  Terminal(Loop& loop, std::string folder, std::shared_ptr<Channel> call, TerminalSize size);

  // The job calls these two.
  Task<> take_output(const wire::Frame* frame);
  void end(Result<Exit> exit);

  // The viewer is stale, unless the command has printed nothing yet.
  std::shared_ptr<Viewer> attach(TerminalSize size);
  void detach(const Viewer& viewer);
  bool is_attached() const { return viewer_ != nullptr; }
  // Adds a picture to the viewer's unsent bytes. It is drawn over the present screen unless
  // `with_history` is true.
  Task<> redraw(Viewer* viewer, bool with_history);

  Task<bool> type(std::string_view bytes) { return call_->write(wire::Stream::in, bytes); }
  void resize(TerminalSize size);

  const std::optional<Result<Exit>>& ending() const { return ending_; }
  // Is told of new output, of the end, and of a viewer who has taken its bytes or was replaced.
  Event changed;

 private:
  // The caller must hold `drawing_`.
  Task<wire::ScreenPicture> compact();

  Loop& loop_;
  std::string folder_;
  std::shared_ptr<Channel> call_;
  TerminalSize size_;
  TerminalFilter filter_;
  // It starts with the last picture.
  std::vector<wire::TerminalOutput> output_;
  size_t undrawn_ = 0;
  Mutex drawing_;
  std::shared_ptr<Viewer> viewer_;
  std::optional<Result<Exit>> ending_;
};

}  // namespace carrel::jobs
