#include "programs/content/decompress.h"

#define ZLIB_CONST
#include <archive.h>
#include <zlib.h>

#include <memory>

#include "lib/base/text.h"
#include "programs/content/reader.h"
#include "programs/content/work.h"

namespace carrel::content {
namespace {

constexpr size_t kPiece = size_t{256} << 10U;

// Decompresses gzip with zlib directly, because libarchive does not verify gzip's checksum.
class Gunzip {
 public:
  explicit Gunzip(Source packed) : packed_(std::move(packed)) { ::inflateInit2(&stream_, 15 + 16); }
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip() { ::inflateEnd(&stream_); }

  Result<std::string_view> next() {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_out = kPiece;
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        CARREL_TRY(const std::string_view more, packed_());
        if (more.empty() && between_members_) break;
        if (more.empty()) return damaged("the gzip stream is cut short");
        stream_.next_in = reinterpret_cast<const Bytef*>(more.data());
        stream_.avail_in = static_cast<uInt>(more.size());
      }
      // Skip zeroes after a gzip member: some tar programs pad their compressed output to a whole
      // block.
      if (between_members_ && *stream_.next_in == 0) {
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int status = ::inflate(&stream_, Z_NO_FLUSH);
      between_members_ = status == Z_STREAM_END;
      if (between_members_) ::inflateReset(&stream_);
      if (!between_members_ && status != Z_OK) {
        return damaged(
            concat("the gzip stream is damaged: ", stream_.msg != nullptr ? stream_.msg : ""));
      }
    }
    return std::string_view(buffer_.data(), kPiece - stream_.avail_out);
  }

 private:
  Source packed_;
  z_stream stream_{};
  std::string buffer_ = std::string(kPiece, '\0');
  bool between_members_ = false;
};

Result<Source> through_libarchive(Source packed, int (*support)(archive*)) {
  const auto reader = std::make_shared<Reader>(std::move(packed));
  support(reader->get());
  ::archive_read_support_format_raw(reader->get());
  CARREL_CHECK(reader->open());
  CARREL_CHECK(reader->next_entry());
  return [reader]() -> Result<std::string_view> {
    CARREL_TRY(const Reader::Block block, reader->next_block());
    return block.bytes;
  };
}

}  // namespace

Result<Source> decompress(Source packed) {
  const auto start = std::make_shared<std::string>();
  while (start->size() < 10) {
    CARREL_TRY(const std::string_view more, packed());
    if (more.empty()) break;
    *start += more;
  }
  Source whole = [start, packed = std::move(packed),
                  first = true]() mutable -> Result<std::string_view> {
    if (std::exchange(first, false)) return *start;
    return packed();
  };
  if (start->starts_with("\x1F\x8B\x08")) {
    return [gunzip = std::make_shared<Gunzip>(std::move(whole))] { return gunzip->next(); };
  }
  if (start->starts_with("\x28\xB5\x2F\xFD") || start->find("\x2A\x4D\x18") == 1) {
    return through_libarchive(std::move(whole), ::archive_read_support_filter_zstd);
  }
  if (start->starts_with("\xFD\x37zXZ")) {
    return through_libarchive(std::move(whole), ::archive_read_support_filter_xz);
  }
  if (start->starts_with("BZh") && start->find("1AY&SY") == 4) {
    return through_libarchive(std::move(whole), ::archive_read_support_filter_bzip2);
  }
  return whole;
}

}  // namespace carrel::content
