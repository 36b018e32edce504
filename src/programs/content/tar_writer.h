#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>

#include "lib/crypto/crypto.h"
#include "overlays/merged_folder.h"
#include "programs/content/stack.h"
#include "programs/content/work.h"

struct archive;

namespace carrel::content {

// Writes a tar, with numeric owners.
class TarWriter {
 public:
  struct Entry {
    std::string path;
    // Gives the type, the mode, the size and the time.
    struct stat status{};
    Owner owner;
  };

  static Result<TarWriter> open(int output);

  // Adds the entry `name` of a folder, but not what is in it.
  Result<> add(const Entry& entry, int folder, const std::string& name);
  Result<> add_folder(const std::string& path, Owner owner);
  Result<> add_text(const std::string& path, std::string_view text, mode_t mode = 0644,
                    Owner owner = {});
  Result<> close();

  // Covers all that was added, except times.
  std::string digest() { return hash_.digest(); }

 private:
  struct Free {
    void operator()(archive* writer) const;
  };

  Result<> write_header(const Entry& entry, const std::string& link = {},
                        bool is_hard_link = false);
  Result<> write_data(std::string_view bytes);
  std::unexpected<Error> last_error() const;

  std::unique_ptr<archive, Free> writer_;
  Sha256 hash_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

// A stack as a sandbox would see it, apart from its whiteouts.
overlays::MergedFolder merged_top(const Stack& stack);

}  // namespace carrel::content
