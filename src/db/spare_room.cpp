#include "db/spare_room.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "lib/base/files.h"

namespace carrel::db {
namespace {

constexpr off_t kMostSpareRoom = off_t{16} << 20U;
constexpr off_t kRoomForOneTask = off_t{2} << 20U;

std::string spare_file(const std::string& database) { return database + "-spare"; }

off_t size_of_spare(const std::string& database) {
  struct stat status{};
  return ::stat(spare_file(database).c_str(), &status) == 0 ? status.st_size : 0;
}

struct Room {
  off_t free = kRoomForOneTask;
  off_t wanted_spare = 0;
};

Room room_beside(const std::string& database) {
  struct statvfs disk{};
  if (::statvfs(parent_of(database).c_str(), &disk) != 0) return {};
  return {static_cast<off_t>(disk.f_bavail * disk.f_frsize),
          std::min(static_cast<off_t>(disk.f_blocks * disk.f_frsize / 32), kMostSpareRoom)};
}

}  // namespace

bool is_disk_full(const std::string& database) {
  return room_beside(database).free < kRoomForOneTask;
}

bool release_spare_room(const std::string& database) {
  if (!is_disk_full(database)) return false;
  const off_t kept = std::max<off_t>(size_of_spare(database) - kRoomForOneTask, 0);
  std::ignore = ::truncate(spare_file(database).c_str(), kept);
  return true;
}

void restore_spare_room(const std::string& database) {
  const Room room = room_beside(database);
  const off_t lacking = room.wanted_spare - size_of_spare(database);
  if (lacking <= 0 || room.free < room.wanted_spare + lacking) return;
  if (const Result<Fd> file = open_path(spare_file(database), O_WRONLY | O_CREAT, 0600))
    ::posix_fallocate(file->get(), 0, room.wanted_spare);
}

}  // namespace carrel::db
