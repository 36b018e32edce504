#include "backends/namespaces/resource_meters.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/lineage.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

std::string text_of_process(pid_t process, std::string_view file) {
  return read_file(concat("/proc/", process, "/", file)).value_or("");
}

std::string read_meminfo() { return "\n" + read_file("/proc/meminfo").value_or(""); }

}  // namespace

std::vector<std::string> groups_above_daemon(Controller controller) {
  const CgroupPlace own =
      find_own_cgroup(controller, parse_mountinfo(read_file("/proc/self/mountinfo").value_or("")),
                      read_file("/proc/self/cgroup").value_or(""));
  std::vector<std::string> groups;
  for (std::string group = own.directory; !group.empty() && exists(group + "/cgroup.procs");
       group = parent_of(group))
    groups.push_back(group);
  return groups;
}

MemoryMeter::MemoryMeter() : total_(status_bytes(read_meminfo(), "MemTotal:")) {
  const uint64_t whole = total_;
  for (const std::string& group : groups_above_daemon(Controller::memory)) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      const auto limit = parse_unsigned(trim(read_file(group + file).value_or("")));
      if (!limit || *limit >= whole) continue;
      caps_.push_back({group, *limit});
      total_ = std::min(total_, *limit);
    }
  }
}

MemoryMeter::Reading MemoryMeter::read() const {
  const std::string machine = read_meminfo();
  const uint64_t available = status_bytes(machine, "MemAvailable:");
  Reading reading{status_bytes(machine, "MemTotal:") - available,
                  available + status_bytes(machine, "SwapFree:")};
  for (const Cap& cap : caps_) {
    const uint64_t used = std::min(memory_of_group(cap.group).value_or(0), cap.bytes);
    reading = {std::min(reading.used, used), std::min(reading.available, cap.bytes - used)};
  }
  return reading;
}

std::optional<uint64_t> memory_of_group(const std::string& group) {
  const Result<std::string> text = read_file(group + "/memory.stat");
  if (!text) return std::nullopt;
  const auto sum = [&](std::initializer_list<std::string_view> keys) {
    uint64_t bytes = 0;
    for (const std::string_view key : keys) bytes += keyed_number(*text, key).value_or(0);
    return bytes;
  };
  const bool is_version_1 = text->contains("\ntotal_rss ");
  return is_version_1 ? sum({"total_rss ", "total_shmem "})
                      : sum({"anon ", "shmem ", "kernel_stack ", "pagetables ", "sock ",
                             "slab_unreclaimable "});
}

ProcessMemory memory_of_process(pid_t process, bool is_exact) {
  std::string status = text_of_process(process, "status");
  // If a process's main thread has exited, its memory is visible only through its other threads.
  if (!status.contains("\nRssAnon:")) {
    const std::vector<pid_t> threads = list_threads(process);
    const auto other = std::ranges::find_if(threads, [&](pid_t each) { return each != process; });
    if (other == threads.end()) return {};
    process = *other;
    status = text_of_process(process, "status");
  }
  const uint64_t tables = status_bytes(status, "VmPTE:");
  const std::string shares = is_exact ? text_of_process(process, "smaps_rollup") : "";
  if (shares.contains("\nPss_Anon:"))
    return {tables + status_bytes(shares, "Pss_Anon:"), status_bytes(shares, "Pss_Shmem:")};
  return {tables + status_bytes(status, "RssAnon:"), status_bytes(status, "RssShmem:")};
}

// Both are mount points in the sandbox's root, which no workload can replace with a link.
uint64_t memory_in_files(pid_t guest) {
  uint64_t bytes = 0;
  for (const std::string_view mount : {"/root/dev", "/root/run"}) {
    struct statvfs files{};
    if (::statvfs(concat("/proc/", guest, mount).c_str(), &files) == 0)
      bytes += (files.f_blocks - files.f_bfree) * files.f_frsize;
  }
  return bytes;
}

uint64_t written_by(pid_t process) {
  if (const auto counted = keyed_number(text_of_process(process, "io"), "write_bytes: "))
    return *counted;
  // A process that is not dumpable hides its counts, but not the time that it spends in the kernel.
  // One tick there is enough to write about this much.
  constexpr uint64_t kBytesInTick = uint64_t{16} << 20U;
  constexpr size_t kSystemTime = 12;
  const std::string text = text_of_process(process, "stat");
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  if (fields.size() <= kSystemTime) return 0;
  return parse_unsigned(fields[kSystemTime]).value_or(0) * kBytesInTick;
}

DiskRoom room_on_disk(const std::string& folder) {
  struct statvfs disk{};
  if (::statvfs(folder.c_str(), &disk) != 0) return {};
  const uint64_t total = disk.f_blocks * disk.f_frsize;
  const uint64_t by_inodes = disk.f_files > 0 ? disk.f_favail * (total / disk.f_files) : UINT64_MAX;
  return {total, std::min<uint64_t>(disk.f_bavail * disk.f_frsize, by_inodes)};
}

}  // namespace carrel::local
