#pragma once

#include <optional>

#include "programs/content/decompress.h"

struct archive;
struct archive_entry;

namespace carrel::content {

// A libarchive reader over a Source, with its errors as values.
class Reader {
 public:
  explicit Reader(Source source);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  // The libarchive handle, for enabling formats and filters before open().
  archive* get() const { return archive_; }
  Result<> open();
  // Returns null at the end of the archive.
  Result<archive_entry*> next_entry();

  struct Block {
    // Empty at the end of the entry.
    std::string_view bytes;
    int64_t offset = 0;
  };
  Result<Block> next_block();

 private:
  std::unexpected<Error> failure() const;

  Source source_;
  archive* archive_;
  std::optional<Error> source_error_;
};

}  // namespace carrel::content
