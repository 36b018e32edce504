#pragma once

#include <archive.h>

#include <memory>

#include "programs/content/work.h"

// Archives that keep all that overlayfs needs: owners, modes, attributes, hard links and whiteouts.
// They are pax files, compressed with zstd.
namespace carrel::content {

class TreeWriter {
 public:
  static Result<TreeWriter> open(int file);

  // Adds the file or folder `top` under `name`, without the path `skip`.
  Result<> add(const std::string& top, const std::string& name, std::string_view skip = "") const;
  Result<> close() const;

 private:
  std::unique_ptr<archive, int (*)(archive*)> out_{::archive_write_new(), ::archive_write_free};
};

// Changes the working directory.
Result<> extract_tree(const HostIds& ids, int file, Fd top);

}  // namespace carrel::content
