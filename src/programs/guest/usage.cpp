#include "programs/guest/usage.h"
#include <sys/statvfs.h>
#include <unistd.h>
#include "lib/base/files.h"
#include "lib/base/lineage.h"
#include "lib/base/text.h"
#include "programs/guest/bare.h"
#include "programs/guest/processes.h"

namespace carrel::guest {
namespace {

// Returns the CPU ticks of a process and of the children that it has reaped. For the guest only the
// children count, since the guest is not a workload.
uint64_t ticks_of(pid_t process) {
  constexpr size_t kOwnTimes = 11;
  constexpr size_t kChildrensTimes = 13;
  const std::string text = read_file(concat("/proc/", process, "/stat")).value_or("");
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  uint64_t ticks = 0;
  for (size_t i = process == guest_pid() ? kChildrensTimes : kOwnTimes;
       i < kChildrensTimes + 2 && i < fields.size(); ++i)
    ticks += parse_unsigned(fields[i]).value_or(0);
  return ticks;
}

}  // namespace

Result<wire::Usage> measure_usage() {
  wire::Usage usage;
  uint64_t ticks = ticks_of(guest_pid());
  uint64_t shared_bytes = 0;
  for (const pid_t process : list_workloads()) {
    if (process == ::getpid()) continue;
    ticks += ticks_of(process);
    const std::string status = read_file(concat("/proc/", process, "/status")).value_or("");
    // A forked process shares its parent's pages, which RSS counts once for each.
    const std::string shares = read_file(concat("/proc/", process, "/smaps_rollup")).value_or("");
    const bool has_shares = shares.contains("\nPss_Anon:");
    usage.memory_bytes +=
        has_shares ? status_bytes(shares, "Pss_Anon:") : status_bytes(status, "RssAnon:");
    shared_bytes +=
        has_shares ? status_bytes(shares, "Pss_Shmem:") : status_bytes(status, "RssShmem:");
    usage.mapped_file_bytes += status_bytes(status, "RssFile:");
  }
  // The files of /dev/shm are memory too, and those that are mapped must not count twice.
  if (struct statvfs files{}; ::statvfs("/dev/shm", &files) == 0)
    shared_bytes =
        std::max<uint64_t>(shared_bytes, (files.f_blocks - files.f_bfree) * files.f_frsize);
  usage.memory_bytes += shared_bytes;
  usage.cpu_ms = ticks * 1000 / static_cast<uint64_t>(::sysconf(_SC_CLK_TCK));
  struct statvfs disk{};
  if (::statvfs("/", &disk) != 0) return fail_errno("measure the disk");
  usage.disk_bytes = disk.f_blocks * disk.f_frsize;
  usage.disk_used_bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
  return usage;
}

}  // namespace carrel::guest
