#include "programs/content/shared_files.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel::content {
namespace {

std::string shared_name(const struct stat& original) {
  return concat(original.st_ino, "-", original.st_ctim.tv_sec, "-", original.st_ctim.tv_nsec, "-",
                original.st_size);
}

}  // namespace

Result<std::unique_ptr<SharedFiles>> SharedFiles::open(const std::string& folder) {
  if (folder.empty()) return nullptr;
  // A copy that a power cut interrupted may have left links to files without their content.
  const std::string current = concat(folder, "/", stable_hash(boot_id()));
  if (!exists(current)) CARREL_CHECK(remove_tree(folder));
  CARREL_CHECK(make_directories(current, 0700));
  CARREL_TRY(Fd opened, open_path(current, O_RDONLY | O_DIRECTORY));
  return std::make_unique<SharedFiles>(std::move(opened));
}

bool SharedFiles::link(const struct stat& original, int to, const std::string& name) {
  const std::string& shared = *used_.insert(shared_name(original)).first;
  return ::linkat(folder_.get(), shared.c_str(), to, name.c_str(), 0) == 0;
}

void SharedFiles::add(const struct stat& original, int to, const std::string& name) const {
  std::ignore = ::linkat(to, name.c_str(), folder_.get(), shared_name(original).c_str(), 0);
}

void SharedFiles::forget_unused() const {
  for (const std::string& name :
       list_directory(folder_.get()).value_or(std::vector<std::string>())) {
    if (!used_.contains(name)) ::unlinkat(folder_.get(), name.c_str(), 0);
  }
}

}  // namespace carrel::content
