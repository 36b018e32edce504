#pragma once

#include <linux/seccomp.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "lib/base/fd.h"

namespace carrel::guest {

// The seccomp listener of one call's filter. It lasts as long as any process that the call started.
struct Listener {
  Fd fd;
  uint32_t call = 0;
  bool is_root = false;
};

// A system call that is blocked until the guest answers it. The process can change its memory and
// descriptors after the guest reads them, so an answer must never grant more than the kernel would
// enforce anyway.
class WaitingCall {
 public:
  static std::optional<WaitingCall> receive(std::shared_ptr<Listener> listener);

  long number() const { return request_.data.nr; }
  uint64_t argument(int index) const { return request_.data.args[index]; }
  pid_t thread() const { return static_cast<pid_t>(request_.pid); }
  uint32_t call() const { return listener_->call; }
  // The process descends from one that was started as root.
  bool is_root() const { return listener_->is_root; }

  // Returns the number of bytes read, which is zero on failure.
  size_t read_memory(uint64_t address, std::span<char> buffer) const;
  // Stores `value` where the argument `index` points.
  template <class Value>
  bool write_to(int index, const Value& value) const {
    return write_memory(argument(index), &value, sizeof value);
  }
  std::optional<std::string> read_path(int index) const;
  Fd copy_descriptor(int index) const;

  void let_through() const { answer(0, SECCOMP_USER_NOTIF_FLAG_CONTINUE); }
  // Makes the system call fail with the errno value `error`, or return 0 if `error` is zero. False
  // if the caller was interrupted or has ended.
  bool finish(int error) const { return answer(error, 0); }
  void finish_with(int64_t value) const { answer(0, 0, value); }
  // Gives the caller a copy of `file`, and makes the system call return its number.
  void finish_with_descriptor(const Fd& file, bool closes_on_exec) const;
  // Runs `work`, which may take long and must answer the call, in a new process, so that the guest
  // goes on serving.
  void answer_in_child(const std::function<void()>& work) const;

 private:
  bool answer(int error, uint32_t flags, int64_t value = 0) const;
  bool write_memory(uint64_t address, const void* bytes, size_t size) const;

  std::shared_ptr<Listener> listener_;
  seccomp_notif request_{};
  // The last path that was read, since several parts of the guest look at the same one.
  mutable int read_index_ = -1;
  mutable std::string read_path_;
};

}  // namespace carrel::guest
