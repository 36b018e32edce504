#include "programs/guest/spare_name.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/overlay_paths.h"

namespace carrel::guest {
namespace {

// The start of the name of a folder that is being rebuilt. Meanwhile a link in "/", of that name
// and the suffix, leads to the folder that it is to replace.
constexpr std::string_view kSparePrefix = ".carrel-move-";
constexpr std::string_view kRecordSuffix = ".record";

bool is_record_of_move(std::string_view name) {
  return name.starts_with(kSparePrefix) && name.ends_with(kRecordSuffix);
}

}  // namespace

Fd open_inner_folder(int parent, const std::string& name) {
  return open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).value_or(Fd());
}

int move_all(const Fd& from, const Fd& to) {
  for (const std::string& name : list_directory(from.get()).value_or(std::vector<std::string>())) {
    if (::renameat(from.get(), name.c_str(), to.get(), name.c_str()) != 0) return errno;
  }
  return 0;
}

void move_back(int parent, const std::string& spare, const std::string& name) {
  move_all(open_inner_folder(parent, spare), open_inner_folder(parent, name));
  ::unlinkat(parent, spare.c_str(), AT_REMOVEDIR);
}

int with_spare_name(const std::string& path, const std::function<int(const std::string&)>& step) {
  const std::string spare = concat(kSparePrefix, random_id());
  const std::string record = concat("/", spare, kRecordSuffix);
  if (::symlink(path.c_str(), record.c_str()) != 0) return errno;
  const int error = step(spare);
  ::unlink(record.c_str());
  return error;
}

bool has_interrupted_moves() { return std::ranges::any_of(names_in("/"), is_record_of_move); }

void restore_interrupted_moves() {
  for (const std::string& record : names_in("/")) {
    if (!is_record_of_move(record)) continue;
    const std::string spare = record.substr(0, record.size() - kRecordSuffix.size());
    const std::string path = read_link(AT_FDCWD, "/" + record).value_or("/");
    const Fd parent = open_path(parent_of(path), O_PATH | O_DIRECTORY).value_or(Fd());
    if (is_in_overlay(path_of(parent.get())) &&
        ::renameat(parent.get(), spare.c_str(), parent.get(), name_of(path).c_str()) != 0)
      move_back(parent.get(), spare, name_of(path));
    // A rename between two names of one file leaves both.
    if (is_in_overlay(path_of(parent.get())) && exists(path))
      ::unlinkat(parent.get(), spare.c_str(), 0);
    ::unlink(("/" + record).c_str());
  }
}

}  // namespace carrel::guest
