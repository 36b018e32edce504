#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "lib/base/fields.h"
#include "model/environment/environment.h"
#include "protocol/codec.h"

namespace carrel::wire {

// The records that the guest's calls to describe, watch and measure send on their stream `out`.
// Each record follows its 32-bit length.

inline constexpr size_t kLargestRecord = size_t{128} << 10U;

// A file's metadata. For a symbolic link, the fields other than `path` and `link_target` describe
// the file that the link leads to, if that exists.
struct FileFacts {
  std::string path;
  // As st_mode, including the bits of the file type.
  uint32_t mode = 0;
  uint64_t size = 0;
  std::string owner;
  std::string group;
  uint64_t modified_ms = 0;
  std::optional<std::string> link_target;
  std::vector<NamedText> labels;
  CARREL_FIELDS(path, mode, size, owner, group, modified_ms, link_target, labels)
};

struct FileChange {
  enum class What : uint8_t {
    // The first record, sent once the watch is in place and no change can be missed.
    watching,
    created,
    written,
    removed,
    moved_away,
    attributes,
    last = attributes,
  };

  What what = What::watching;
  // Relative to the watched folder.
  std::string path;
  std::optional<FileFacts> facts;
  CARREL_FIELDS(what, path, facts)
};

struct Usage {
  // The CPU time that all of the sandbox's processes have used so far.
  uint64_t cpu_ms = 0;
  uint64_t memory_bytes = 0;
  uint64_t mapped_file_bytes = 0;
  uint64_t disk_used_bytes = 0;
  uint64_t disk_bytes = 0;
  CARREL_FIELDS(cpu_ms, memory_bytes, mapped_file_bytes, disk_used_bytes, disk_bytes)
};

template <class Record>
std::string framed(const Record& record) {
  return encode(encode(record));
}

// Decodes records from a stream that is fed in pieces of any size.
template <class Record>
class RecordReader {
 public:
  Result<std::vector<Record>> feed(std::string_view bytes) {
    pending_ += bytes;
    std::vector<Record> records;
    std::string_view rest = pending_;
    while (rest.size() >= sizeof(uint32_t)) {
      CARREL_TRY(const uint32_t size, decode<uint32_t>(rest.substr(0, sizeof(uint32_t))));
      if (size > kLargestRecord) return fail(Code::protocol_error, "a record is oversized");
      if (rest.size() < sizeof size + size) break;
      CARREL_TRY(records.emplace_back(), decode<Record>(rest.substr(sizeof size, size)));
      rest.remove_prefix(sizeof size + size);
    }
    pending_.erase(0, pending_.size() - rest.size());
    return records;
  }

 private:
  std::string pending_;
};

}  // namespace carrel::wire
