#pragma once

#include <set>
#include <string>

#include "core/machine.h"
#include "loop/loop.h"

namespace carrel::local {

// The folders that hold sandboxes' files. Whatever is under scratch/ may be deleted once its
// sandbox has ended, so a deletion that a crash cut short is finished by the next sweep.
class Disks {
 public:
  Disks(Loop& loop, std::string folder)
      : folder_(std::move(folder)), quick_(loop), janitor_(loop) {}

  // These three block, and are for start-up.
  Result<> prepare(const HostIds& ids) const;
  void sweep(const std::set<std::string>& disks_in_use);
  void sweep_images(const std::string& image_in_use);

  // Fails if the disk's files are missing, which must not pass for an empty workspace.
  Task<Result<>> require(std::string disk);
  Task<Result<>> remove(std::string disk);

  void discard_scratch(const std::string& sandbox);
  void discard_blank(const std::string& disk);

 private:
  std::string path(std::string_view kind, std::string_view name) const;
  void discard(std::string tree);

  std::string folder_;
  // Two threads, so that no caller waits behind the deletion of a large tree.
  Worker quick_;
  Worker janitor_;
};

}  // namespace carrel::local
