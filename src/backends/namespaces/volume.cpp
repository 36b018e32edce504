#include "backends/namespaces/volume.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include <array>

#include <sys/file.h>
#include <thread>
#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/quantity.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"

namespace carrel::local {
namespace {

constexpr uint32_t kBlockSize = 4096;
constexpr int kSpares = 16;
// FITRIM and its argument, from linux/fs.h, which clashes with sys/mount.h.
struct TrimRange {
  uint64_t start;
  uint64_t length;
  uint64_t least;
};
constexpr auto kTrim = _IOWR('X', 121, TrimRange);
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
  // The file is new and reads as zeroes, so mke2fs need not zero the inode tables or the journal.
  CARREL_TRY(const pid_t pid,
             spawn_program({find_formatter(), "-qF", "-t", "ext4", "-T", "default", "-m", "0", "-b",
                            concat(kBlockSize), "-i", concat(kBlockSize), "-E",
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

// Frees the space that was allocated but never written. SEEK_HOLE reports such space as a hole, and
// punching the hole releases it.
void free_unwritten(const Fd& file) {
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  for (off_t hole = ::lseek(file.get(), 0, SEEK_HOLE); hole >= 0 && hole < size;) {
    off_t data = ::lseek(file.get(), hole, SEEK_DATA);
    if (data < 0 && errno != ENXIO) return;
    if (data < 0) data = size;
    ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole, data - hole);
    hole = ::lseek(file.get(), data, SEEK_HOLE);
  }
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

Result<Volume> create_volume(const std::string& path, uint64_t limit) {
  CARREL_TRY(const Fd file, open_path(path, O_RDWR | O_CREAT | O_EXCL, 0600));
  if (::ftruncate(file.get(), static_cast<off_t>(volume_size(limit))) != 0)
    return cannot("make a file of that size");
  CARREL_CHECK(format(path));
  CARREL_TRY(Volume volume, mount_volume(path));
  restore_spares(volume.mount);
  // After its metadata, the file system has more free space than the limit. A ballast file next to
  // the layers takes up the excess.
  struct statvfs space{};
  CARREL_TRY(const Fd ballast,
             open_at(volume.mount.get(), "ballast", O_WRONLY | O_CREAT | O_EXCL, 0600));
  if (::fstatvfs(ballast.get(), &space) != 0) return cannot("measure its file system");
  const uint64_t room = space.f_bavail * space.f_frsize;
  if (room > limit && ::fallocate(ballast.get(), 0, 0, static_cast<off_t>(room - limit)) != 0) {
    return cannot("trim its file system");
  }
  return volume;
}

Result<Volume> mount_volume(const std::string& path) {
  // The loop device keeps this lock, so no file system is ever mounted twice, even after a crash.
  CARREL_TRY(const Fd file, lock_file(path, 120));
  Volume volume;
  CARREL_TRY(volume.file, open_path(path, O_RDWR));
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  if (::fallocate(file.get(), 0, 0, size) != 0) {
    const int number = errno;
    free_unwritten(file);
    return cannot(concat("set aside ", approximate_size(size), " on the host for limits.disk"),
                  number);
  }
  CARREL_TRY(const LoopDevice device, attach(file));
  const Fd context(::fsopen("ext4", FSOPEN_CLOEXEC));
  if (!context ||
      ::fsconfig(context.get(), FSCONFIG_SET_STRING, "source", device.path.c_str(), 0) != 0 ||
      ::fsconfig(context.get(), FSCONFIG_SET_FLAG, "noinit_itable", nullptr, 0) != 0 ||
      ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) {
    return cannot("mount its file system");
  }
  volume.mount.reset(
      ::fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV));
  if (!volume.mount) return cannot("mount its file system");
  return volume;
}

void unmount_volume(Volume volume) {
  struct stat status{};
  // A volume whose file has been deleted is not worth trimming.
  if (::fstat(volume.file.get(), &status) != 0 || status.st_nlink == 0) return;
  if (const auto root = open_at(volume.mount.get(), ".", O_RDONLY | O_DIRECTORY)) {
    TrimRange everything{0, UINT64_MAX, 0};
    if (::syncfs(root->get()) == 0) ::ioctl(root->get(), kTrim, &everything);
  }
  volume.mount.reset();
  // The loop device releases its lock shortly after the unmount. If the lock stays taken, the
  // volume is in use again.
  for (int attempt = 0; attempt < 200; ++attempt) {
    if (::flock(volume.file.get(), LOCK_EX | LOCK_NB) == 0) return free_unwritten(volume.file);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void restore_spares(const Fd& mount) {
  for (int i = 0; i < kSpares; ++i) ::mkdirat(mount.get(), concat("spare-", i).c_str(), 0700);
}

Result<> make_volume_ready(const Fd& mount, const HostIds& ids) {
  for (int i = 0; i < kSpares; ++i)
    ::unlinkat(mount.get(), concat("spare-", i).c_str(), AT_REMOVEDIR);
  for (const std::string_view name : layout::kPassingFolders)
    CARREL_CHECK(remove_tree(path_of(mount.get(), concat(layout::kRootLayer, "/", name))));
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
