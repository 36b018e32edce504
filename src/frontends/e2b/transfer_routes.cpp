// Downloads and uploads, in constant memory.
#include "frontends/e2b/form.h"
#include "frontends/e2b/shapes.h"
#include "frontends/http/download.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/net/content_decoder.h"

namespace carrel::frontends::e2b {
namespace {

constexpr size_t kMostFilesAtOnce = 10'000;
constexpr size_t kLargestLabels = 4096;
constexpr net::ContentDecoder::GrowthLimit kUploadGrowth{.free_bytes = uint64_t{64} << 20U,
                                                         .ratio = 200};

constexpr std::array kTransferQuery{Parameter{"path"}, Parameter{"username"},
                                    Parameter{"signature"}, Parameter{"signature_expiration"}};

Handled download(Request* r) {
  CARREL_CO_TRY(const std::string path, r->path_of(r->query.text("path")));
  CARREL_CO_CHECK(co_await r->enter());
  CARREL_CO_TRY(const Transfer transfer,
                Transfer::start(r->sandbox, wire::ReadFile{path, true, r->actor()},
                                r->exchange.cancellation));
  co_return co_await http::reply_with_file(&r->exchange, &transfer);
}

Result<std::vector<NamedText>> labels_in(const net::Head& head) {
  constexpr std::string_view kPrefix = "x-metadata-";
  std::vector<NamedText> labels;
  size_t size = 0;
  for (const auto& [name, value] : head.headers) {
    if (!name.starts_with(kPrefix)) continue;
    labels.push_back({name.substr(kPrefix.size()), value});
    size += name.size() + value.size();
    if (name.size() == kPrefix.size() || name.size() > 255 || size > kLargestLabels)
      return fail(Code::invalid_request,
                  "the metadata has an empty or very long key, or is over the limit of 4 KiB",
                  "no file was changed; give it less");
  }
  return labels;
}

// Turns a request's body into the input of a wire::WriteFiles.
class Upload {
 public:
  explicit Upload(Request& request) : request_(request) {}

  // Checks the request's headers, so that a bad upload is refused before the sandbox is called.
  Result<> prepare() {
    const net::Head& head = request_.exchange.head();
    const std::string encoding = lower_case(head.header("content-encoding"));
    if (encoding == "gzip") gunzip_ = net::ContentDecoder::strict_gzip(kUploadGrowth);
    if ((!gunzip_ && !encoding.empty() && encoding != "identity") ||
        !head.header("content-range").empty())
      return fail(Code::invalid_request,
                  "an upload takes no Content-Range, and no Content-Encoding but gzip",
                  "send the whole file");
    if (head.lists("content-type", http::kBytesType)) return begin_file("");
    if (!head.lists("content-type", "multipart/form-data"))
      return fail(Code::invalid_request,
                  concat("an upload cannot be ", quote(head.header("content-type"))),
                  "send multipart/form-data, or application/octet-stream");
    CARREL_TRY(form_, FormReader::for_type(
                          head.header("content-type"),
                          {[this](const std::string& name) { return begin_file(as_meant(name)); },
                           [this](std::string_view bytes) { add(bytes); }}));
    return {};
  }

  Handled send_to(net::Socket* guest) {
    CARREL_CO_CHECK(co_await flush(guest));
    if (!form_ && !gunzip_) {
      const http::RequestReader::Framing pieces{
          .before = [](uint64_t size) { return wire::encode(size); }};
      CARREL_CO_CHECK(co_await request_.exchange.request.pass_body_to(guest, pieces));
    }
    for (;;) {
      CARREL_CO_TRY(const std::string_view piece, co_await request_.exchange.request.read_piece());
      if (piece.empty()) break;
      if (gunzip_) CARREL_CO_CHECK(co_await pass_unpacked(guest, piece));
      if (!gunzip_) CARREL_CO_CHECK(co_await pass(guest, piece));
    }
    if (gunzip_ && !gunzip_->is_whole())
      co_return fail(Code::invalid_request, "the gzip of the body was cut short",
                     "no file was changed; send it again");
    if (form_) CARREL_CO_CHECK(form_->finish());
    if (paths_.empty())
      co_return fail(Code::invalid_request, "the form has no file",
                     "send each as a part named `file`");
    // The end of the last file, and of the list.
    unsent_ += wire::encode(uint64_t{0}) + wire::encode(uint64_t{0});
    co_return co_await flush(guest);
  }

  const std::vector<std::string>& paths() const { return paths_; }

 private:
  // In a form, Python's HTTP client doubles each backslash of a file's name, and Node's does not.
  std::string as_meant(std::string name) const {
    if (!request_.exchange.head().header("user-agent").contains("python")) return name;
    for (size_t at = 0; (at = name.find(R"(\\)", at)) != std::string::npos; ++at) name.erase(at, 1);
    return name;
  }

  Result<> begin_file(const std::string& name) {
    const std::string given =
        request_.query.text("path").empty() ? name : request_.query.text("path");
    if (given.empty())
      return fail(Code::invalid_request, "a file has no path",
                  "give it in the query, or as the part's filename");
    if (given.ends_with('/'))
      return fail(Code::invalid_request, concat(quote(given), " names a folder"),
                  "add a file name");
    CARREL_TRY(std::string path, request_.path_of(given));
    if (!seen_.insert(path).second)
      return fail(Code::invalid_request, concat("the upload has ", quote(path), " twice"),
                  "no file was changed; send it once");
    if (paths_.size() == kMostFilesAtOnce)
      return fail(Code::too_large, concat("an upload takes at most ", kMostFilesAtOnce, " files"),
                  "no file was changed; send them in several");
    if (!paths_.empty()) unsent_ += wire::encode(uint64_t{0});
    add(path);
    paths_.push_back(std::move(path));
    return {};
  }

  void add(std::string_view bytes) {
    unsent_.append(wire::encode(uint64_t{bytes.size()})).append(bytes);
  }

  Handled flush(net::Socket* guest) {
    const bool taken = co_await guest->write(unsent_);
    unsent_.clear();
    if (taken) co_return Result<>();
    co_return fail(Code::io_error, "the sandbox stopped taking the upload");
  }

  Handled pass(net::Socket* guest, std::string_view piece) {
    if (form_) CARREL_CO_CHECK(form_->feed(piece));
    if (!form_) add(piece);
    co_return co_await flush(guest);
  }

  Handled pass_unpacked(net::Socket* guest, std::string_view packed) {
    while (!packed.empty() || gunzip_->has_output()) {
      const Result<std::string> piece = gunzip_->decode(packed);
      if (!piece && piece.error().code == Code::too_large)
        co_return fail(
            Code::too_large,
            concat("the body expands to more than ", kUploadGrowth.ratio, " times its size"),
            "no file was changed; send it without gzip");
      if (!piece)
        co_return fail(Code::invalid_request, "the body is not valid gzip",
                       "no file was changed; send it again");
      if (piece->empty()) continue;
      CARREL_CO_CHECK(co_await pass(guest, *piece));
      // Yield, or gzip that expands to bytes that are never sent would monopolise the event loop.
      co_await request_.services().loop.yield();
    }
    co_return Result<>();
  }

  Request& request_;
  std::unique_ptr<net::ContentDecoder> gunzip_;
  std::optional<FormReader> form_;
  std::vector<std::string> paths_;
  std::set<std::string> seen_;
  std::string unsent_;
};

Handled upload(Request* r) {
  CARREL_CO_TRY(const auto labels, labels_in(r->exchange.head()));
  Upload body(*r);
  CARREL_CO_CHECK(body.prepare());
  CARREL_CO_CHECK(co_await r->enter());
  CARREL_CO_TRY(
      const Transfer transfer,
      Transfer::start(r->sandbox, wire::WriteFiles{labels, r->actor()}, r->exchange.cancellation));
  net::Socket* guest = transfer.stream().get();
  Result<> sent = co_await body.send_to(guest);
  if (!sent && guest->peer_has_closed()) co_return never_missing(co_await transfer.failure());
  // On failure, the response waits until the guest has removed the files that it staged.
  if (!sent) guest->end_output();
  const Result<> written = co_await transfer.outcome();
  CARREL_CO_CHECK(sent);
  CARREL_CO_CHECK(never_missing(written));
  json::array list;
  for (const std::string& path : body.paths()) {
    r->sandbox->record_written(path);
    json::object& entry = list.emplace_back(json::object()).get_object();
    entry["name"] = to_utf8(name_of(path));
    entry["type"] = "file";
    entry["path"] = to_utf8(path);
    if (!labels.empty()) entry["metadata"] = pairs_json(labels);
  }
  co_return co_await r->exchange.response.reply(list);
}

// Answers the CORS preflight of a page that uses a signed URL. Headers that carry a token are not
// allowed.
Handled allow_pages(Request* r) {
  r->exchange.response.add_header("Access-Control-Allow-Origin", "*");
  r->exchange.response.add_header("Access-Control-Allow-Methods", "GET, POST");
  r->exchange.response.add_header("Access-Control-Allow-Headers", "Content-Type, Content-Encoding");
  return r->exchange.response.reply_empty();
}

}  // namespace

std::vector<Route> transfer_routes() {
  return {{"GET", "/files", "e2bDownload", Style::plain, kTransferQuery, {}, download},
          {"POST", "/files", "e2bUpload", Style::plain, kTransferQuery, {}, upload},
          {"OPTIONS", "/files", "e2bPreflight", Style::open, kTransferQuery, {}, allow_pages}};
}

}  // namespace carrel::frontends::e2b
