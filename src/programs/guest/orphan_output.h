#pragma once

#include <array>
#include <vector>

#include "programs/guest/watches.h"

namespace carrel::guest {

// Drains the output pipes of commands that have ended. A background process that wrote to a closed
// pipe would die of SIGPIPE, so each pipe is read until its last writer has gone.
class OrphanOutput {
 public:
  void adopt(Fd pipe) { pipes_.push_back(std::move(pipe)); }

  void watch(Watches& watches) const {
    if (Clock::now() < resting_until_) return watches.wake_by(resting_until_);
    for (const Fd& pipe : pipes_) watches.add(pipe.get(), POLLIN);
  }

  void discard(const Watches& watches) {
    std::erase_if(pipes_, [&](const Fd& pipe) {
      if (!watches.ready(pipe.get())) return false;
      std::array<char, 65536> buffer;
      const ssize_t count = ::read(pipe.get(), buffer.data(), buffer.size());
      // The guest's CPU time counts against no limit, so it pauses between reads. Otherwise a
      // process that prints without end would keep it busy.
      if (count > 0) resting_until_ = Clock::now() + std::chrono::milliseconds(2);
      return count == 0 || (count < 0 && errno != EAGAIN);
    });
  }

 private:
  std::vector<Fd> pipes_;
  Clock::time_point resting_until_;
};

}  // namespace carrel::guest
