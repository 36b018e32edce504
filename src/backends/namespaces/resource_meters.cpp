#include "backends/namespaces/resource_meters.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/lineage.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

std::optional<uint64_t> number_in(const std::string& path) {
  return parse_unsigned(trim(read_file(path).value_or("")));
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
      const auto limit = number_in(group + file);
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

ProcessMeter::ProcessMeter() {
  rlimit own{};
  ::getrlimit(RLIMIT_NPROC, &own);
  total_ = on_machine_ =
      std::min<uint64_t>({own.rlim_cur, number_in("/proc/sys/kernel/pid_max").value_or(32768),
                          number_in("/proc/sys/kernel/threads-max").value_or(UINT64_MAX)});
  for (const std::string& group : groups_above_daemon(Controller::pids)) {
    if (const auto limit = number_in(group + "/pids.max"))
      total_ = std::min(total_, caps_[group] = *limit);
  }
}

uint64_t ProcessMeter::available() const {
  // The fourth field is RUNNING/ALL. The kernel does not tell how many are this user's.
  const std::string load = read_file("/proc/loadavg").value_or("");
  const std::string_view rest = std::string_view(load).substr(load.find('/') + 1);
  const uint64_t threads = parse_unsigned(rest.substr(0, rest.find(' '))).value_or(0);
  uint64_t least = on_machine_ - std::min(on_machine_, threads);
  for (const auto& [group, limit] : caps_)
    least =
        std::min(least, limit - std::min(limit, number_in(group + "/pids.current").value_or(0)));
  return least;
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

DiskRoom room_on_disk(const std::string& folder) {
  struct statvfs disk{};
  if (::statvfs(folder.c_str(), &disk) != 0) return {};
  const uint64_t total = disk.f_blocks * disk.f_frsize;
  const uint64_t by_inodes = disk.f_files > 0 ? disk.f_favail * (total / disk.f_files) : UINT64_MAX;
  return {total, std::min<uint64_t>(disk.f_bavail * disk.f_frsize, by_inodes)};
}

}  // namespace carrel::local
