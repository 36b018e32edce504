#pragma once

#include "ipc/link.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "protocol/daemon_calls.h"

namespace carrel::frontends {

// Shows a job's progress on the client's standard error: a line for each step, which on a terminal
// is a bar while the step lasts.
class ProgressMeter {
 public:
  ProgressMeter(Channel& client, wire::Meter kind) : client_(client), kind_(kind) {}

  Task<> show(wire::Progress progress) {
    std::string text = progress.step != step_ ? end_step() : "";
    const bool is_new = std::exchange(step_, progress.step) != progress.step;
    if (kind_ == wire::Meter::lines && is_new) text = concat("carrel: ", printable(step_), "\n");
    if (kind_ == wire::Meter::bar)
      text += concat(kFreshLine, "carrel: ", printable(step_), bar(progress));
    co_await client_.write(wire::Stream::err, text);
  }

  Task<> finish() {
    const std::string text = end_step();
    co_await client_.write(wire::Stream::err, text);
  }

 private:
  static constexpr std::string_view kFreshLine = "\r\x1B[K";
  static constexpr size_t kWidth = 20;

  std::string end_step() const {
    return kind_ == wire::Meter::bar && !step_.empty()
               ? concat(kFreshLine, "carrel: ", printable(step_), "\n")
               : "";
  }

  static std::string bar(const wire::Progress& progress) {
    if (progress.total == 0) return progress.done == 0 ? "" : " " + approximate_size(progress.done);
    const size_t filled = std::min(progress.done, progress.total) * kWidth / progress.total;
    return concat(" [", std::string(filled, '='), std::string(kWidth - filled, ' '), "] ",
                  approximate_size(progress.done), " of ", approximate_size(progress.total));
  }

  Channel& client_;
  wire::Meter kind_;
  std::string step_;
};

}  // namespace carrel::frontends
