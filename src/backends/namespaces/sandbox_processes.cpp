#include "backends/namespaces/sandbox_processes.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/lineage.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"

namespace carrel::local {
namespace {

std::vector<pid_t> ids_in(const Fd& folder) {
  return ids_among(list_directory(folder.get()).value_or(std::vector<std::string>()));
}

Fd open_folder(int parent, const std::string& name) {
  return open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).value_or(Fd());
}

}  // namespace

// /proc and /dev are mount points, which no workload can replace.
SandboxProcesses::SandboxProcesses(pid_t guest)
    : root_(::open(concat("/proc/", guest, "/root").c_str(), O_PATH | O_CLOEXEC)),
      proc_(open_folder(root_.get(), "proc")) {
  const auto inside = read_link(AT_FDCWD, concat("/proc/", guest, "/ns/pid"));
  // The daemon is in no sandbox's /proc, so there `self` leads nowhere.
  if (inside && read_link(proc_.get(), "1/ns/pid") == *inside && !read_link(proc_.get(), "self"))
    return;
  root_.reset();
  proc_.reset();
}

std::vector<pid_t> SandboxProcesses::workloads() const {
  std::vector<pid_t> ids = proc_ ? ids_in(open_folder(proc_.get(), ".")) : std::vector<pid_t>();
  std::erase(ids, 1);
  return ids;
}

std::string SandboxProcesses::read(pid_t process, std::string_view file) const {
  const Result<Fd> opened = open_at(proc_.get(), concat(process, "/", file), O_RDONLY);
  return opened ? read_to_end(opened->get(), size_t{1} << 20U).value_or("") : "";
}

SandboxProcesses::Memory SandboxProcesses::memory_of(pid_t process, bool is_exact) const {
  std::string status = read(process, "status");
  // If a process's main thread has exited, its memory is visible only through its other threads.
  if (!status.contains("\nRssAnon:")) {
    const std::vector<pid_t> threads = ids_in(open_folder(proc_.get(), concat(process, "/task")));
    const auto other = std::ranges::find_if(threads, [&](pid_t each) { return each != process; });
    if (other == threads.end()) return {};
    process = *other;
    status = read(process, "status");
  }
  const uint64_t tables = status_bytes(status, "VmPTE:");
  const std::string shares = is_exact ? read(process, "smaps_rollup") : "";
  if (shares.contains("\nPss_Anon:"))
    return {tables + status_bytes(shares, "Pss_Anon:"), status_bytes(shares, "Pss_Shmem:")};
  return {tables + status_bytes(status, "RssAnon:"), status_bytes(status, "RssShmem:")};
}

uint64_t SandboxProcesses::memory_in_files() const {
  uint64_t bytes = 0;
  for (const char* mount : {"dev", "run"}) {
    const Fd folder = open_folder(root_.get(), mount);
    if (struct statfs files{};
        folder && ::fstatfs(folder.get(), &files) == 0 && files.f_type == TMPFS_MAGIC)
      bytes += (files.f_blocks - files.f_bfree) * files.f_frsize;
  }
  return bytes;
}

uint64_t SandboxProcesses::written_by(pid_t process) const {
  const std::string counts = read(process, "io");
  if (const auto written = keyed_number(counts, "write_bytes: "))
    return *written -
           std::min(*written, keyed_number(counts, "cancelled_write_bytes: ").value_or(0));
  // A process that is not dumpable hides its counts, but not the time that it spends in the kernel.
  // The rate is more than any machine writes, since nobody is charged more than has gone.
  constexpr double kBytesInNanosecond = 8;
  constexpr double kNanosecondsInTick = 1e7;
  constexpr size_t kUserTime = 11;
  constexpr size_t kSystemTime = 12;
  const std::string text = read(process, "stat");
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  if (fields.size() <= kSystemTime) return 0;
  const auto number = [](std::string_view word) {
    return static_cast<double>(parse_unsigned(word).value_or(0));
  };
  const double ticks = number(fields[kUserTime]) + number(fields[kSystemTime]);
  if (ticks == 0) return 0;
  // Whole ticks are too coarse for two looks that are one tick apart. schedstat has the exact time
  // of the first thread.
  const std::string exact = read(process, "schedstat");
  const double time = std::max(ticks * kNanosecondsInTick,
                               number(std::string_view(exact).substr(0, exact.find(' '))));
  return static_cast<uint64_t>(time * number(fields[kSystemTime]) / ticks * kBytesInNanosecond);
}

std::optional<std::set<std::string>> SandboxProcesses::mounts_of_own_disk() const {
  const std::vector<MountEntry> mounts = parse_mountinfo(read(1, "mountinfo"));
  // The guest's program is bound from the state folder.
  const auto program = std::ranges::find_if(
      mounts, [](const MountEntry& each) { return each.point.ends_with("/carrel-guest"); });
  if (program == mounts.end()) return std::nullopt;
  std::set<std::string> own;
  bool has_other = false;
  for (const MountEntry& each : mounts) {
    if (each.type == "overlay" || each.device == program->device) {
      own.insert(each.id);
    } else if (each.is_writable && each.type != "tmpfs" && !is_within(each.point, "/dev") &&
               !is_within(each.point, "/proc")) {
      has_other = true;
    }
  }
  return has_other ? std::optional(own) : std::nullopt;
}

bool SandboxProcesses::has_file_to_write(pid_t process, const std::set<std::string>& mounts) const {
  return std::ranges::any_of(
      ids_in(open_folder(proc_.get(), concat(process, "/fdinfo"))), [&](pid_t descriptor) {
        const std::string facts = read(process, concat("fdinfo/", descriptor));
        // The flags are in octal, and their last digit is zero for a file that is only read.
        return keyed_number(facts, "flags:").value_or(0) % 10 != 0 &&
               mounts.contains(concat(keyed_number(facts, "mnt_id:").value_or(0)));
      });
}

void SandboxProcesses::set_oom_score(pid_t process, uint32_t score) const {
  if (const auto file = open_at(proc_.get(), concat(process, "/oom_score_adj"), O_WRONLY))
    write_fully(file->get(), concat(score));
}

uint64_t SandboxProcesses::threads_of(pid_t process) const {
  return keyed_number(read(process, "status"), "Threads:").value_or(0);
}

bool SandboxProcesses::is_file_call(pid_t process) const {
  return process != 1 && read(process, "comm") == "carrel-guest\n";
}

bool SandboxProcesses::kill(pid_t process, int signal) const {
  const Fd handle = open_folder(proc_.get(), concat(process));
  return handle && ::syscall(SYS_pidfd_send_signal, handle.get(), signal, nullptr, 0) == 0;
}

// A process gives its memory back before it becomes a zombie.
bool SandboxProcesses::holds_memory(pid_t process) const {
  const std::string status = read(process, "status");
  return !status.empty() && !status.contains("\nState:\tZ");
}

}  // namespace carrel::local
