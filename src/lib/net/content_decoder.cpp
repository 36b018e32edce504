#include "lib/net/content_decoder.h"

#include <brotli/decode.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <utility>

#include "lib/base/text.h"

namespace carrel::net {
namespace {

constexpr size_t kLargestDecodedPiece = size_t{64} << 10U;
// zlib's window size also says which headers it takes.
constexpr int kGzipHeader = MAX_WBITS + 16;
constexpr int kGzipOrZlibHeader = MAX_WBITS + 32;

const uint8_t* start_of(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

class ZlibDecoder final : public ContentDecoder {
 public:
  ZlibDecoder(int window, bool may_be_raw) : may_be_raw_(may_be_raw) {
    if (inflateInit2(&stream_, window) != Z_OK) throw std::bad_alloc();
  }
  ~ZlibDecoder() override { ::inflateEnd(&stream_); }

 private:
  Step step(std::string_view& input, uint8_t*& place, size_t& room) override {
    // Some servers leave zlib's header out of "deflate".
    if (std::exchange(may_be_raw_, false) && (*start_of(input) & 0x0FU) != Z_DEFLATED)
      ::inflateReset2(&stream_, -MAX_WBITS);
    stream_.next_in = start_of(input);
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = place;
    stream_.avail_out = static_cast<uInt>(room);
    const int status = ::inflate(&stream_, Z_SYNC_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    place = stream_.next_out;
    room = stream_.avail_out;
    // Another gzip member may follow.
    if (status == Z_STREAM_END) ::inflateReset(&stream_);
    return status == Z_STREAM_END                    ? Step::whole
           : status == Z_OK || status == Z_BUF_ERROR ? Step::partial
                                                     : Step::damaged;
  }

  z_stream stream_{};
  bool may_be_raw_;
};

class BrotliDecoder final : public ContentDecoder {
  Step step(std::string_view& input, uint8_t*& place, size_t& room) override {
    size_t left = input.size();
    const uint8_t* next = start_of(input);
    const BrotliDecoderResult status =
        ::BrotliDecoderDecompressStream(state_.get(), &left, &next, &room, &place, nullptr);
    input.remove_prefix(input.size() - left);
    if (status == BROTLI_DECODER_RESULT_SUCCESS) return left == 0 ? Step::whole : Step::damaged;
    return status == BROTLI_DECODER_RESULT_ERROR ? Step::damaged : Step::partial;
  }

  std::unique_ptr<BrotliDecoderState, void (*)(BrotliDecoderState*)> state_{
      ::BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), ::BrotliDecoderDestroyInstance};
};

class ZstdDecoder final : public ContentDecoder {
 public:
  // RFC 9659 limits the window to 8 MiB in HTTP.
  ZstdDecoder() { ::ZSTD_DCtx_setParameter(state_.get(), ZSTD_d_windowLogMax, 23); }

 private:
  Step step(std::string_view& input, uint8_t*& place, size_t& room) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{place, room, 0};
    const size_t status = ::ZSTD_decompressStream(state_.get(), &to, &from);
    input.remove_prefix(from.pos);
    place += to.pos;
    room -= to.pos;
    return ::ZSTD_isError(status) != 0 ? Step::damaged : status == 0 ? Step::whole : Step::partial;
  }

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> state_{::ZSTD_createDCtx(), ::ZSTD_freeDCtx};
};

}  // namespace

std::unique_ptr<ContentDecoder> ContentDecoder::of(std::string_view coding) {
  if (coding == "gzip" || coding == "x-gzip" || coding == "deflate")
    return std::make_unique<ZlibDecoder>(kGzipOrZlibHeader, coding == "deflate");
  if (coding == "br") return std::make_unique<BrotliDecoder>();
  if (coding == "zstd") return std::make_unique<ZstdDecoder>();
  return nullptr;
}

std::unique_ptr<ContentDecoder> ContentDecoder::strict_gzip(GrowthLimit limit) {
  std::unique_ptr<ContentDecoder> decoder = std::make_unique<ZlibDecoder>(kGzipHeader, false);
  decoder->limit_ = limit;
  decoder->is_whole_ = false;
  return decoder;
}

Result<std::string> ContentDecoder::decode(std::string_view& input) {
  if (input.empty() && !has_output_) return "";
  std::array<uint8_t, kLargestDecodedPiece> buffer;
  uint8_t* place = buffer.data();
  size_t room = buffer.size();
  const size_t given = input.size();
  const Step reached = step(input, place, room);
  if (reached == Step::damaged)
    return fail(Code::protocol_error, "the host's compressed response is damaged");
  is_whole_ = reached == Step::whole;
  has_output_ = room == 0 && !is_whole_;
  packed_ += given - input.size();
  unpacked_ += buffer.size() - room;
  if (unpacked_ > limit_.free_bytes && unpacked_ / limit_.ratio > packed_)
    return fail(Code::too_large,
                concat("the host's response unpacks to over ", limit_.ratio, " times its size"),
                "ask for it without Accept-Encoding");
  return std::string(buffer.data(), place);
}

}  // namespace carrel::net
