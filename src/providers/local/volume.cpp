#include "providers/local/volume.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include <array>

#include "base/files.h"
#include "base/home.h"
#include "base/system.h"
#include "base/text.h"
#include "core/plan.h"

namespace carrel::local {
namespace {

constexpr uint32_t kBlockSize = 4096;
constexpr const char* kLoopControl = "/dev/loop-control";

std::string find_formatter() {
  for (const char* path : {"/usr/sbin/mke2fs", "/sbin/mke2fs", "/usr/bin/mke2fs"}) {
    if (exists(path)) return path;
  }
  return {};
}

std::unexpected<Error> cannot(std::string_view action, int number = errno) {
  if (number == ENOSPC) return fail_errno(action, {}, number);
  return fail(
      Code::unenforceable,
      "limits.disk cannot be enforced: " + fail_errno(action, {}, number).error().message,
      "remove the limit, or run the daemon as the machine's root, with loop devices and ext4");
}

Result<> format(const std::string& path) {
  CARREL_TRY(const Fd nothing, open_path("/dev/null", O_RDONLY));
  CARREL_TRY(Pipe said, make_pipe());
  // The file is new and so reads as zeroes, which spares writing its tables.
  CARREL_TRY(const pid_t pid,
             spawn_program({find_formatter(), "-qF", "-t", "ext4", "-T", "default", "-m", "0", "-b",
                            concat(kBlockSize), "-i", "8192", "-E",
                            "lazy_itable_init=1,lazy_journal_init=1,nodiscard", path},
                           {}, std::array{nothing.get(), said.write.get(), said.write.get()}));
  said.write.reset();
  const std::string output = read_to_end(said.read.get(), size_t{64} << 10U).value_or("");
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return {};
  return fail(Code::io_error, "cannot make a file system for limits.disk: " + quote(trim(output)),
              "check the free space");
}

struct LoopDevice {
  Fd handle;
  std::string path;
};

Result<LoopDevice> attach(const Fd& file) {
  const Fd control(::open(kLoopControl, O_RDWR | O_CLOEXEC));
  loop_config settings{.fd = static_cast<uint32_t>(file.get()), .block_size = kBlockSize};
  settings.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;
  // Another program may take the free device first.
  for (int attempt = 0; attempt < 64; ++attempt) {
    const int number = ::ioctl(control.get(), LOOP_CTL_GET_FREE);
    if (number < 0) break;
    LoopDevice device{.path = concat("/dev/loop", number)};
    device.handle.reset(::open(device.path.c_str(), O_RDWR | O_CLOEXEC));
    if (device.handle && ::ioctl(device.handle.get(), LOOP_CONFIGURE, &settings) == 0)
      return device;
    if (errno != EBUSY && errno != ENXIO) break;
  }
  return cannot("get a loop device");
}

}  // namespace

std::string find_volume_problem(const HostIds& ids) {
  if (!ids.whole_range) return "only root can give a sandbox a file system of its own";
  if (::access(kLoopControl, W_OK) != 0) return concat("there is no usable ", kLoopControl);
  return find_formatter().empty() ? "mke2fs is not installed" : "";
}

uint64_t volume_size(uint64_t limit) { return limit + (limit / 8) + (uint64_t{32} << 20U); }

Result<Fd> create_volume(const std::string& path, uint64_t limit) {
  CARREL_TRY(const Fd file, open_path(path, O_RDWR | O_CREAT | O_EXCL, 0600));
  if (::ftruncate(file.get(), static_cast<off_t>(volume_size(limit))) != 0)
    return cannot("make a file of that size");
  CARREL_CHECK(format(path));
  CARREL_TRY(Fd mount, mount_volume(path));
  // What its own records leave is more than the limit. A file beside the layers claims the excess,
  // and being unwritten takes no room on the host.
  struct statvfs space{};
  CARREL_TRY(const Fd ballast, open_at(mount.get(), "ballast", O_WRONLY | O_CREAT | O_EXCL, 0600));
  if (::fstatvfs(ballast.get(), &space) != 0) return cannot("measure its file system");
  const uint64_t room = space.f_bavail * space.f_frsize;
  if (room > limit && ::fallocate(ballast.get(), 0, 0, static_cast<off_t>(room - limit)) != 0) {
    return cannot("trim its file system");
  }
  return mount;
}

Result<Fd> mount_volume(const std::string& path) {
  // The loop device keeps this lock, so no file system is ever mounted twice, even after a crash.
  CARREL_TRY(const Fd file, lock_file(path, 120));
  CARREL_TRY(const LoopDevice device, attach(file));
  const Fd context(::fsopen("ext4", FSOPEN_CLOEXEC));
  if (!context ||
      ::fsconfig(context.get(), FSCONFIG_SET_STRING, "source", device.path.c_str(), 0) != 0 ||
      ::fsconfig(context.get(), FSCONFIG_SET_FLAG, "discard", nullptr, 0) != 0 ||
      ::fsconfig(context.get(), FSCONFIG_SET_FLAG, "noinit_itable", nullptr, 0) != 0 ||
      ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) {
    return cannot("mount its file system");
  }
  Fd mount(::fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV));
  if (!mount) return cannot("mount its file system");
  return mount;
}

Result<> make_volume_ready(const Fd& mount, const HostIds& ids) {
  CARREL_CHECK(remove_tree(path_of(mount.get(), concat(layout::kRootLayer, "/tmp"))));
  for (const std::string_view layer : layout::kWritableLayers) {
    for (const std::string& name : {std::string(layer), concat(layer, layout::kWorkSuffix)}) {
      if (::mkdirat(mount.get(), name.c_str(), 0700) != 0 && errno == EEXIST) continue;
      if (::fchownat(mount.get(), name.c_str(), ids.host_uid(0), ids.host_gid(0), 0) != 0 ||
          ::fchmodat(mount.get(), name.c_str(), 0755, 0) != 0) {
        return fail_errno("make the folder", name);
      }
    }
  }
  return {};
}

}  // namespace carrel::local
