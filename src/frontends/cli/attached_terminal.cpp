#include "frontends/cli/attached_terminal.h"

#include "lib/base/text.h"
#include "model/text/typed_word.h"

namespace carrel::frontends {
namespace {

constexpr auto kTimeBetweenLooks = std::chrono::milliseconds(200);
constexpr size_t kLongestAnswer = 16;
constexpr std::string_view kAttentionKey = "\x1d";
// Ctrl-] as it is, in xterm's modifyOtherKeys, and in kitty's protocol with and without the locks.
constexpr auto kAttentionKeys = std::to_array<std::string_view>(
    {kAttentionKey, "\033[27;5;93~", "\033[93;5u", "\033[93;69u", "\033[93;133u", "\033[93;197u",
     "\033[93;5:1u", "\033[93;69:1u", "\033[93;133:1u", "\033[93;197:1u"});
// The alternate screen, with nothing left of a palette, a character set, margins or a paused
// display that could hide or change the text.
constexpr std::string_view kOwnScreen =
    "\033[?2026l\033[?1049h\033[!p\033[?7h\033[?69l\033(B\017\033]104\a\033]110\a\033]111\a";

class AttachedTerminal {
 public:
  AttachedTerminal(const Caller& caller, std::shared_ptr<jobs::Jobs::Running> job,
                   TerminalSize size)
      : loop_(caller.services->loop),
        approvals_(caller.services->approvals),
        who_(*caller.who),
        client_(caller.client),
        job_(std::move(job)),
        terminal_(*job_->terminal),
        viewer_(terminal_.attach(size)),
        size_(size),
        drawing_(caller.services->loop) {}

  static Task<> listen(std::shared_ptr<AttachedTerminal> self) {
    while (!self->has_left_) {
      const Result<wire::Frame> frame = co_await self->client_->next();
      if (!frame || frame->kind == wire::Kind::eof || self->viewer_->is_replaced) break;
      if (frame->kind == wire::Kind::resize) self->take_size(frame->payload);
      if (frame->kind == wire::Kind::data) co_await self->take_keys(frame->payload);
    }
    self->has_left_ = true;
    self->terminal_.changed.notify();
  }

  Task<AttachEnd> show() {
    for (bool is_first = true; !has_left_ && !viewer_->is_replaced; is_first = false) {
      if (viewer_->is_stale && !menu_) co_await redraw(is_first);
      if (std::exchange(is_look_due_, false)) look_for_requests();
      if (!viewer_->unsent.empty()) {
        co_await send();
      } else if (terminal_.ending() && !menu_) {
        break;
      } else if (!viewer_->is_stale || menu_) {
        co_await terminal_.changed.wait();
      }
    }
    const bool has_ended = terminal_.ending() && !has_left_;
    has_left_ = true;
    terminal_.detach(*viewer_);
    viewer_->unsent += concat(menu_ ? "\033[?1049l" : "", viewer_->modes.leaving(),
                              has_ended ? "" : concat("\033[", size_.rows, "H\r\n"));
    co_await send();
    co_return viewer_->is_replaced ? AttachEnd::replaced
    : has_ended                    ? AttachEnd::ended
                                   : AttachEnd::detached;
  }

 private:
  struct Menu {
    // The request that is shown, if any. An answer is for that one alone.
    std::string request;
    std::string typed;
    TerminalParser keys;
  };

  // A menu that was opened during the drawing must not be drawn over.
  Task<> redraw(bool with_history) {
    const Mutex::Lock lock = co_await drawing_.lock();
    if (!menu_) co_await terminal_.redraw(viewer_.get(), with_history);
  }

  Task<> send() {
    const std::string bytes = std::exchange(viewer_->unsent, {});
    terminal_.changed.notify();
    is_banner_due_ = is_banner_due_ || !std::exchange(is_sending_banner_, false);
    co_await client_->write(wire::Stream::out, bytes);
  }

  void say(std::string_view bytes) {
    viewer_->unsent += bytes;
    terminal_.changed.notify();
  }

  void take_size(const std::string& payload) {
    size_ = wire::decode<TerminalSize>(payload).value_or(size_);
    terminal_.resize(size_);
  }

  std::optional<Approval> first_request() const {
    if (!who_.scope.admin) return std::nullopt;
    for (Approval& each : approvals_.list(who_)) {
      if (each.conversation == job_->key) return std::move(each);
    }
    return std::nullopt;
  }

  // The banner grants nothing, so it does no harm if the sandbox draws one of its own.
  void look_for_requests() {
    // A wait with a deadline would set the kernel's timer anew at each key.
    next_look_.emplace(loop_, kTimeBetweenLooks, [this] {
      is_look_due_ = true;
      terminal_.changed.notify();
    });
    if (menu_) return;
    const std::optional<Approval> request = first_request();
    const std::string shown = std::exchange(announced_, request ? request->id : "");
    if (!request && !shown.empty()) viewer_->is_stale = true;
    if (!request || (shown == request->id && !is_banner_due_)) return;
    is_banner_due_ = false;
    is_sending_banner_ = viewer_->unsent.empty();
    const std::string text =
        concat(" carrel: press Ctrl-] to answer a request for ", printable(request->target));
    say(concat(
        shown == request->id ? "" : "\a", "\0337\033[H\033[0;7m",
        text.substr(0, character_boundary(text, std::min<size_t>(text.size(), size_.columns - 2))),
        " \033[m\033[K\0338"));
  }

  void open_menu(std::string_view news = "") {
    if (!menu_) say(concat(std::exchange(viewer_->modes, {}).leaving(), kOwnScreen));
    viewer_->is_stale = true;
    const std::optional<Approval> request = first_request();
    menu_ = Menu{request ? request->id : ""};
    say(concat("\033[H\033[2J\033[7m Carrel \033[m ", printable(job_->key.id), "\r\n\r\n", news,
               news.empty() ? "" : "\r\n\r\n",
               request ? request->question() + "\r\n\r\n  yes     allow it\r\n  no      deny it\r\n"
                       : "No request is waiting.\r\n\r\n",
               "  detach  leave it running\r\n  Enter   go back\r\n  Ctrl-]  go back, and send "
               "that key\r\n\r\n",
               "Type one, or its first letter, and press Enter: "));
  }

  void close_menu() {
    menu_.reset();
    announced_.clear();
    say("\033[?1049l");
  }

  Task<> choose(std::string word) {
    const auto is = [&](std::string_view choice) {
      return !word.empty() && choice.starts_with(word);
    };
    has_left_ = is("detach");
    if (word.empty() || has_left_) co_return close_menu();
    if (menu_->request.empty() || (!is("yes") && !is("no"))) co_return open_menu();
    const std::string request = menu_->request;
    const Result<Approval> decided = co_await approvals_.decide(&who_, request, is("yes"));
    if (has_left_) co_return;
    if (!decided) co_return open_menu(printable(decided.error().message));
    first_request() ? open_menu(concat(decided->status_name(), ": ", printable(decided->target)))
                    : close_menu();
  }

  // A terminal's answers to the sandbox's queries are escape sequences, so only plain text counts.
  Task<> take_menu_keys(std::string bytes) {
    std::string keys = bytes == "\033" ? "\003" : "";
    if (keys.empty())
      menu_->keys.feed(bytes, [&](TerminalParser::Piece piece, std::string_view text) {
        if (piece == TerminalParser::Piece::text) keys += text;
      });
    for (const char key : keys) {
      // What follows was typed before the next question could be read.
      if (key == '\r' || key == '\n') co_return co_await choose(lower_case(menu_->typed));
      if (key == '\003' || key == kAttentionKey[0]) {
        close_menu();
        if (key == kAttentionKey[0]) co_await terminal_.type(kAttentionKey);
        co_return;
      }
      if ((key == '\x7f' || key == '\b') && !menu_->typed.empty()) {
        menu_->typed.pop_back();
        say("\b \b");
      } else if (key > ' ' && key < '\x7f' && menu_->typed.size() < kLongestAnswer) {
        menu_->typed += key;
        say({&key, 1});
      }
    }
  }

  Task<> take_keys(std::string bytes) {
    if (menu_) co_return co_await take_menu_keys(std::move(bytes));
    size_t attention = std::string::npos;
    for (const std::string_view key : kAttentionKeys)
      attention = std::min(attention, bytes.find(key));
    co_await terminal_.type(std::string_view(bytes).substr(0, attention));
    if (attention == std::string::npos) co_return;
    const Mutex::Lock lock = co_await drawing_.lock();
    if (!has_left_) open_menu();
  }

  Loop& loop_;
  Approvals& approvals_;
  Authority who_;
  std::shared_ptr<Channel> client_;
  std::shared_ptr<jobs::Jobs::Running> job_;
  jobs::Terminal& terminal_;
  std::shared_ptr<jobs::Terminal::Viewer> viewer_;
  TerminalSize size_;
  Mutex drawing_;
  std::optional<Menu> menu_;
  // The request that the banner is for.
  std::string announced_;
  // The program has drawn since the banner was shown, and may have covered it.
  bool is_banner_due_ = false;
  bool is_sending_banner_ = false;
  std::optional<Timer> next_look_;
  bool is_look_due_ = true;
  bool has_left_ = false;
};

}  // namespace

Task<AttachEnd> show_terminal(const Caller* caller, std::shared_ptr<jobs::Jobs::Running> job,
                              TerminalSize size) {
  const auto attached = std::make_shared<AttachedTerminal>(*caller, std::move(job), size);
  caller->services->loop.spawn(AttachedTerminal::listen(attached));
  co_return co_await attached->show();
}

}  // namespace carrel::frontends
