#include "frontends/e2b/gunzip.h"
#include <zlib.h>
#include <new>
#include "lib/base/text.h"

namespace carrel::frontends::e2b {

Gunzip::Gunzip()
    : stream_(new z_stream{},
              [](z_stream* stream) {
                ::inflateEnd(stream);
                delete stream;
              }),
      buffer_(size_t{128} << 10U, '\0') {
  constexpr int kGzipOnly = 16 + MAX_WBITS;
  if (::inflateInit2(stream_.get(), kGzipOnly) != Z_OK) throw std::bad_alloc();
}

void Gunzip::feed(std::string_view bytes) {
  stream_->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream_->avail_in = static_cast<uInt>(bytes.size());
  taken_ += bytes.size();
}

Result<std::string_view> Gunzip::next() {
  size_t count = 0;
  do {
    if (is_between_members_ && stream_->avail_in == 0) break;
    if (is_between_members_) ::inflateReset(stream_.get());
    stream_->next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_->avail_out = static_cast<uInt>(buffer_.size());
    const int status = ::inflate(stream_.get(), Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
      return fail(Code::invalid_request, "the body is not valid gzip",
                  "no file was changed; send it again");
    is_between_members_ = status == Z_STREAM_END;
    count = buffer_.size() - stream_->avail_out;
  } while (count == 0 && stream_->avail_in > 0);
  given_ += count;
  if (given_ <= kFreeBytes + (kLargestRatio * taken_))
    return std::string_view(buffer_).substr(0, count);
  return fail(Code::too_large,
              concat("the body expands to more than ", kLargestRatio, " times its size"),
              "no file was changed; send it without gzip");
}

Result<> Gunzip::finish() const {
  if (is_between_members_) return {};
  return fail(Code::invalid_request, "the gzip of the body was cut short",
              "no file was changed; send it again");
}

}  // namespace carrel::frontends::e2b
