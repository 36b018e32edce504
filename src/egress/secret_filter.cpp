#include "egress/secret_filter.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kMostPackedInDoubt = size_t{1} << 20U;

std::unexpected<Error> unreadable(std::string_view what) {
  return fail(Code::protocol_error, concat("the host's response has ", what,
                                           ", so it could not be checked for the secret"));
}

}  // namespace

Result<> LoginWatch::take_head(net::Head& head, bool /*has_body*/) {
  if (head.status == 401 && on_refused) on_refused();
  return {};
}

SecretFilter::SecretFilter(std::shared_ptr<const Echoes> echoes, net::Head& request)
    : echoes_(std::move(echoes)), body_(echoes_), margins_(request, echoes_->longest()) {
  // A part of a compressed body cannot be unpacked.
  for (const char* coding : {"gzip", "deflate", "br", "zstd"}) {
    if (request.lists("accept-encoding", coding) && request.header("range").empty())
      asked_codings_.emplace_back(coding);
  }
  // The other codings' windows take up to 16 MiB for each response.
  const bool takes_gzip = std::ranges::count(asked_codings_, "gzip") > 0;
  request.set("accept-encoding", takes_gzip ? "gzip" : "identity");
  if (!request.header("grpc-accept-encoding").empty())
    request.set("grpc-accept-encoding", "identity");
  request.headers =
      net::without(std::move(request.headers), "sec-websocket-extensions available-dictionary");
}

void SecretFilter::overwrite_in(net::Headers& headers) const {
  std::erase_if(headers,
                [&](const auto& header) { return !echoes_->find_in(header.first).empty(); });
  for (auto& header : headers) header.second = echoes_->overwritten(std::move(header.second));
}

Result<> SecretFilter::take_head(net::Head& head, bool has_body) {
  CARREL_CHECK(LoginWatch::take_head(head, has_body));
  overwrite_in(head.headers);
  for (const std::string& name : head.spellings) {
    if (!echoes_->find_in(name).empty())
      head.headers = net::without(std::move(head.headers), lower_case(name));
  }
  head.reason = echoes_->overwritten(std::move(head.reason));
  if (head.status == 101) {
    if (!head.lists("upgrade", "websocket") || !head.header("sec-websocket-extensions").empty())
      return unreadable("an unknown protocol");
    frames_.emplace(echoes_);
  }
  if (!margins_.narrow(head)) return unreadable("another range than it was asked for");
  has_body_ = has_body;
  if (!has_body) return {};
  if (!head.header("grpc-encoding").empty() && head.header("grpc-encoding") != "identity")
    return unreadable("compressed gRPC messages");
  for (const auto& [name, value] : head.headers) {
    const std::string coding = lower_case(trim(value));
    if (name != "content-encoding" || coding == "identity" || coding.empty()) continue;
    // A body that is packed twice is refused too.
    decoder_ = decoder_ ? nullptr : net::ContentDecoder::of(coding);
    if (!decoder_) return unreadable(concat("the encoding ", quote(coding)));
    // A client that did not ask for it keeps the bytes as they are, and may check their digest.
    if (coding.ends_with("gzip") && std::ranges::count(asked_codings_, "gzip") == 0)
      packed_.emplace();
  }
  if (decoder_ && margins_.cuts_body()) return unreadable("a part of a compressed body");
  if (!decoder_ || packed_) return {};
  head.headers =
      net::without(std::move(head.headers),
                   "content-encoding content-md5 content-digest repr-digest digest x-goog-hash");
  head.content_length.reset();
  head.chunked = true;
  return {};
}

Result<std::string> SecretFilter::take_body(std::string_view& input) {
  if (frames_) return frames_->pass(std::exchange(input, {}));
  if (!decoder_) return margins_.cut(body_.pass(std::exchange(input, {})));
  const std::string_view given = input;
  CARREL_TRY(const std::string unpacked, decoder_->decode(input));
  std::string shown = body_.pass(unpacked);
  if (!packed_) return shown;
  *packed_ += given.substr(0, given.size() - input.size());
  if (body_.has_found() || packed_->size() > kMostPackedInDoubt)
    return fail(Code::forbidden,
                "the host gave the secret back, in a compressed response that was not asked for",
                "ask for gzip, as with curl --compressed, to get it with the secret masked");
  return body_.holds_back() || decoder_->has_output() ? "" : std::exchange(*packed_, {});
}

Result<std::string> SecretFilter::take_end(net::Headers& trailers) {
  if (decoder_ && !decoder_->is_whole()) return unreadable("a compressed body that ends too soon");
  overwrite_in(trailers);
  std::string rest = packed_ ? *packed_ : margins_.cut(body_.release());
  if (has_body_ && !margins_.is_complete()) return unreadable("a range that ends too soon");
  return rest;
}

}  // namespace carrel
