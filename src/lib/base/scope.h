#pragma once

#include <utility>

namespace carrel {

// Runs a clean-up when the scope ends, unless it was dismissed. The clean-up must not throw.
template <class F>
class AtExit {
 public:
  explicit AtExit(F action) : action_(std::move(action)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
  ~AtExit() {
    if (armed_) action_();
  }
  void dismiss() { armed_ = false; }

 private:
  F action_;
  bool armed_ = true;
};

}  // namespace carrel
