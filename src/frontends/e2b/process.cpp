#include "frontends/e2b/process.h"
#include <algorithm>
#include "frontends/e2b/connect.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::frontends::e2b {

Process::Listener::Listener(std::shared_ptr<Process> process)
    : process_(std::move(process)), inbox_(process_->inboxes_.emplace(process_->inboxes_.end())) {
  if (std::exchange(process_->has_dropped_, false))
    *inbox_ = process_->remarks_message(
        {"output was dropped here, while nobody was connected to the command"});
  *inbox_ += join(std::exchange(process_->unheard_, {}), "");
  process_->unheard_bytes_ = 0;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
Process::Listener::~Listener() {
  std::string untaken = std::move(*inbox_);
  process_->inboxes_.erase(inbox_);
  if (process_->inboxes_.empty()) process_->publish(std::move(untaken));
  process_->changed_->notify();
}

std::string Process::Listener::take() {
  if (!inbox_->empty()) process_->changed_->notify();
  return std::exchange(*inbox_, {});
}

Process::Process(SandboxHandle& sandbox, const Command& command, json::object listed)
    : call_(sandbox.start_detached(command)),
      listed_(std::move(listed)),
      has_terminal_(command.terminal.has_value()),
      takes_input_(command.has_input),
      changed_(std::make_shared<Event>(sandbox.loop())),
      writing_(sandbox.loop()) {}

std::shared_ptr<Process> Process::start(SandboxHandle& sandbox, const Command& command,
                                        json::object listed) {
  auto process = std::make_shared<Process>(sandbox, command, std::move(listed));
  process->call_->when_over([changed = process->changed_] { changed->notify(); });
  sandbox.enforcer().denial_tracker().follow(
      process->call(), [weak = std::weak_ptr(process)](const Denial& denial) {
        const auto same = weak.lock();
        if (!same) return;
        same->told_denials_.insert(denial.target);
        same->publish(same->remarks_message(Denials{{denial}}.remarks()));
      });
  sandbox.loop().spawn(follow(process));
  return process;
}

bool Process::is_remembered() const {
  return !ending_ || !unheard_.empty() || Clock::now() < ended_ + std::chrono::seconds(30);
}

std::string Process::output_message(wire::Stream stream, std::string_view bytes) const {
  const std::string_view name = has_terminal_                 ? "pty"
                                : stream == wire::Stream::err ? "stderr"
                                                              : "stdout";
  return envelope(concat(R"({"event":{"data":{")", name, R"(":")", to_base64(bytes), R"("}}})"));
}

std::string Process::remarks_message(const std::vector<std::string>& remarks) const {
  std::string lines;
  for (const std::string& each : remarks)
    lines += concat("carrel: ", printable(each), has_terminal_ ? "\r\n" : "\n");
  return lines.empty() ? "" : output_message(wire::Stream::err, lines);
}

Denials Process::untold(Denials all) const {
  std::erase_if(all.listed,
                [&](const Denial& each) { return told_denials_.contains(each.target); });
  return all;
}

void Process::publish(std::string message) {
  // Room for any one frame, in base64.
  constexpr size_t kMostUnheard = size_t{192} << 10U;
  for (std::string& inbox : inboxes_) inbox += message;
  changed_->notify();
  if (!inboxes_.empty() || message.empty()) return;
  unheard_bytes_ += unheard_.emplace_back(std::move(message)).size();
  for (; unheard_bytes_ > kMostUnheard; unheard_.pop_front()) {
    unheard_bytes_ -= unheard_.front().size();
    has_dropped_ = true;
  }
}

Task<> Process::follow(std::shared_ptr<Process> self) {
  const auto is_full = [](const std::string& inbox) {
    return inbox.size() >= 4 * wire::kLargestData;
  };
  while (!self->ending_) {
    while (std::ranges::any_of(self->inboxes_, is_full) && !self->call_->over())
      co_await self->changed_->wait();
    const Result<wire::Frame> frame = co_await self->call_->next();
    if (!frame) {
      self->ending_ = std::unexpected(frame.error());
    } else if (frame->kind == wire::Kind::result) {
      self->ending_ = wire::decode<Exit>(frame->payload);
    } else if (frame->kind == wire::Kind::started) {
      self->pid_ = wire::decode<uint32_t>(frame->payload).value_or(0);
    } else if (frame->kind == wire::Kind::data && self->pid_) {
      self->publish(self->output_message(frame->stream, frame->payload));
    }
    self->changed_->notify();
  }
  self->ended_ = Clock::now();
  self->listed_.erase("config");
  self->call_->close();
}

Task<Result<>> Process::write(std::string bytes) {
  const Mutex::Lock lock = co_await writing_.lock();
  if (!takes_input_) {
    co_return fail(Code::conflict, "the command's standard input is closed",
                   "start it with stdin: true, and send all input before closeStdin");
  }
  const bool sent = co_await call_->write(wire::Stream::in, bytes);
  if (sent) co_return Result<>();
  co_return fail(Code::not_found, "the command ended before it had all the input");
}

Task<Result<>> Process::close_input() {
  if (has_terminal_)
    co_return fail(Code::invalid_request, "a terminal's input cannot be closed",
                   "send it the byte 4, which is Ctrl-D");
  const Mutex::Lock lock = co_await writing_.lock();
  if (std::exchange(takes_input_, false)) call_->send(wire::Kind::eof, wire::Stream::in);
  co_return Result<>();
}

void Process::resize(TerminalSize size) {
  call_->send(wire::Kind::resize, wire::Stream::in, wire::encode(size));
}

}  // namespace carrel::frontends::e2b
