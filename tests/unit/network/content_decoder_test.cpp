#include "lib/net/content_decoder.h"

#include <brotli/encode.h>
#include <zlib.h>
#include <zstd.h>

#include "samples.h"

namespace carrel::net {
namespace {

// A coding of "raw" is deflate without zlib's header, as some servers send it.
constexpr std::array kCodings{"gzip", "deflate", "raw", "br", "zstd"};

std::string packed(std::string_view coding, std::string text) {
  std::string bytes(text.size() + 1024, '\0');
  size_t size = bytes.size();
  auto* from = reinterpret_cast<uint8_t*>(text.data());
  auto* to = reinterpret_cast<uint8_t*>(bytes.data());
  if (coding == "zstd") {
    size = ZSTD_compress(to, size, from, text.size(), 1);
  } else if (coding == "br") {
    BrotliEncoderCompress(2, 22, BROTLI_MODE_GENERIC, text.size(), from, &size, to);
  } else {
    z_stream stream{.next_in = from,
                    .avail_in = static_cast<uInt>(text.size()),
                    .next_out = to,
                    .avail_out = static_cast<uInt>(size)};
    const int window = coding == "gzip" ? 31 : coding == "raw" ? -15 : 15;
    deflateInit2(&stream, 6, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY);
    deflate(&stream, Z_FINISH);
    size = stream.total_out;
    deflateEnd(&stream);
  }
  return bytes.substr(0, size);
}

Result<std::string> unpacked(std::string_view coding, std::string_view bytes, size_t size = 4096) {
  const auto decoder = ContentDecoder::of(coding == "raw" ? "deflate" : coding);
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += size) {
    for (std::string_view piece = bytes.substr(at, size);
         !piece.empty() || decoder->has_output();) {
      CARREL_TRY(const std::string more, decoder->decode(piece));
      EXPECT_LE(more.size(), size_t{64} << 10U);
      text += more;
    }
  }
  if (!decoder->is_whole()) return fail(Code::protocol_error, "cut short");
  return text;
}

TEST(ContentDecoders, GiveTheBodyBackHoweverItIsCut) {
  const std::string words = Samples().text({"alpha ", "beta ", "\n", "0123456789"}, 20'000);
  for (const char* coding : kCodings) {
    for (const std::string& text :
         {std::string(), words, std::string(65536, 'x'), std::string(131'073, 'x')}) {
      const std::string bytes = packed(coding, text);
      for (const size_t size : {1, 7, 1 << 20})
        EXPECT_TRUE(unpacked(coding, bytes, size).value_or("failed") == text)
            << coding << ": " << text.size() << " bytes in pieces of " << size;
    }
  }
}

TEST(ContentDecoders, ReadEveryMemberOfABody) {
  for (const char* coding : {"gzip", "zstd"})
    EXPECT_EQ(must(unpacked(coding, packed(coding, "one ") + packed(coding, "two"))), "one two");
}

TEST(ContentDecoders, RefuseWhatIsCutShortOrNotPackedOrUnknown) {
  for (const char* coding : kCodings) {
    const std::string bytes = packed(coding, "some text, and some more text");
    for (const std::string& bad : {bytes.substr(0, bytes.size() - 1), bytes + "plain text"})
      EXPECT_THAT(outcome(unpacked(coding, bad)), HasSubstr("protocol_error")) << coding;
  }
  for (const char* coding : {"", "compress", "gzip, br"})
    EXPECT_EQ(ContentDecoder::of(coding), nullptr) << coding;
}

TEST(ContentDecoders, StrictGzipTakesNothingElseAndKeepsToItsLimit) {
  const auto decoded = [](const std::string& bytes) {
    std::string_view input = bytes;
    return ContentDecoder::strict_gzip({.free_bytes = 1000, .ratio = 10})->decode(input);
  };
  EXPECT_EQ(must(decoded(packed("gzip", "text"))), "text");
  EXPECT_THAT(outcome(decoded(packed("deflate", "text"))), HasSubstr("protocol_error"));
  EXPECT_THAT(outcome(decoded(packed("gzip", std::string(2000, 'x')))), HasSubstr("too_large"));
  EXPECT_FALSE(ContentDecoder::strict_gzip({.free_bytes = 1000, .ratio = 10})->is_whole());
}

TEST(ContentDecoders, StopABomb) {
  for (const char* coding : {"gzip", "br", "zstd"})
    EXPECT_THAT(outcome(unpacked(coding, packed(coding, std::string(size_t{33} << 20U, '\0')))),
                HasSubstr("too_large"))
        << coding;
}

}  // namespace
}  // namespace carrel::net
