#include "programs/guest/waiting_call.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <fcntl.h>
#include <array>
#include <climits>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel::guest {

std::optional<WaitingCall> WaitingCall::receive(std::shared_ptr<Listener> listener) {
  WaitingCall waiting;
  if (::ioctl(listener->fd.get(), SECCOMP_IOCTL_NOTIF_RECV, &waiting.request_) != 0)
    return std::nullopt;
  waiting.listener_ = std::move(listener);
  return waiting;
}

size_t WaitingCall::read_memory(uint64_t address, std::span<char> buffer) const {
  const iovec ours{buffer.data(), buffer.size()};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in another process.
  const iovec theirs{reinterpret_cast<void*>(address), buffer.size()};
  return static_cast<size_t>(
      std::max<ssize_t>(0, ::process_vm_readv(thread(), &ours, 1, &theirs, 1, 0)));
}

bool WaitingCall::write_memory(uint64_t address, const void* bytes, size_t size) const {
  const iovec ours{const_cast<void*>(bytes), size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in another process.
  const iovec theirs{reinterpret_cast<void*>(address), size};
  return ::process_vm_writev(thread(), &ours, 1, &theirs, 1, 0) == static_cast<ssize_t>(size);
}

std::optional<std::string> WaitingCall::read_path(int index) const {
  if (index == read_index_) return read_path_;
  std::array<char, PATH_MAX> buffer;
  // A short read is tried first, because most paths are short and each page read costs time.
  for (const size_t size : {size_t{256}, buffer.size()}) {
    const std::string_view got(buffer.data(), read_memory(argument(index), {buffer.data(), size}));
    if (const size_t end = got.find('\0'); end != std::string_view::npos) {
      read_index_ = index;
      return read_path_ = got.substr(0, end);
    }
  }
  return std::nullopt;
}

Fd WaitingCall::copy_descriptor(int index) const {
  Fd process(static_cast<int>(::syscall(SYS_pidfd_open, thread(), 0)));
  if (!process) {
    // pidfd_open accepts only a process's main thread.
    const std::string status = read_file(concat("/proc/", thread(), "/status")).value_or("");
    process.reset(
        static_cast<int>(::syscall(SYS_pidfd_open, keyed_number(status, "Tgid:").value_or(0), 0)));
  }
  return Fd(static_cast<int>(
      ::syscall(SYS_pidfd_getfd, process.get(), static_cast<int>(argument(index)), 0)));
}

void WaitingCall::finish_with_descriptor(const Fd& file, bool closes_on_exec) const {
  seccomp_notif_addfd request{.id = request_.id,
                              .srcfd = static_cast<uint32_t>(file.get()),
                              .newfd_flags = closes_on_exec ? uint32_t{O_CLOEXEC} : 0};
  const int number = ::ioctl(listener_->fd.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &request);
  number >= 0 ? finish_with(number) : void(finish(errno));
}

bool WaitingCall::answer(int error, uint32_t flags, int64_t value) const {
  seccomp_notif_resp response{.id = request_.id, .val = value, .error = -error, .flags = flags};
  return ::ioctl(listener_->fd.get(), SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}

void WaitingCall::answer_in_child(const std::function<void()>& work) const {
  const pid_t child = fork_with(0);
  if (child < 0) finish(ENOMEM);
  if (child != 0) return;
  work();
  ::_exit(0);
}

}  // namespace carrel::guest
