#include "programs/content/reader.h"

#include <archive.h>

#include "lib/base/text.h"
#include "programs/content/work.h"

namespace carrel::content {

Reader::Reader(Source source) : source_(std::move(source)), archive_(::archive_read_new()) {}

Reader::~Reader() { ::archive_read_free(archive_); }

std::unexpected<Error> Reader::failure() const {
  if (source_error_) return std::unexpected(*source_error_);
  const char* said = ::archive_error_string(archive_);
  const std::string reason = printable(said != nullptr ? said : "it is cut short");
  if (reason.starts_with("Unrecognized archive format")) {
    return fail(Code::invalid_request, "the content is not a tar archive",
                "give a tar of a root file system, of `docker save` or of an OCI layout; it may be "
                "compressed with gzip, zstd, xz or bzip2");
  }
  return damaged("the archive is damaged or cut short: " + reason);
}

Result<> Reader::open() {
  const auto read = [](archive*, void* context, const void** buffer) -> la_ssize_t {
    auto* self = static_cast<Reader*>(context);
    const Result<std::string_view> bytes = self->source_();
    if (!bytes) {
      self->source_error_ = bytes.error();
      return ARCHIVE_FATAL;
    }
    *buffer = bytes->data();
    return static_cast<la_ssize_t>(bytes->size());
  };
  if (::archive_read_open(archive_, this, nullptr, read, nullptr) != ARCHIVE_OK) return failure();
  return {};
}

Result<archive_entry*> Reader::next_entry() {
  archive_entry* entry = nullptr;
  const int status = ::archive_read_next_header(archive_, &entry);
  if (source_error_) return failure();
  if (status == ARCHIVE_EOF) return nullptr;
  // Accept warnings. We stay in the C locale, where a name that is not ASCII draws a warning but
  // keeps its exact bytes. In a UTF-8 locale, libarchive would normalise the name.
  if (status == ARCHIVE_OK || status == ARCHIVE_WARN) return entry;
  return failure();
}

Result<Reader::Block> Reader::next_block() {
  for (;;) {
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int status = ::archive_read_data_block(archive_, &data, &size, &offset);
    if (source_error_) return failure();
    if (status == ARCHIVE_EOF) return Block{};
    if (status != ARCHIVE_OK) return failure();
    if (size > 0) return Block{{static_cast<const char*>(data), size}, offset};
  }
}

}  // namespace carrel::content
