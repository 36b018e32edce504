#include "programs/content/bucket.h"

#include <sys/stat.h>
#include <unistd.h>
#include <thread>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/text/xml.h"
#include "programs/content/bucket_credentials.h"

namespace carrel::content {

namespace {

constexpr uint64_t kSmallestPart = uint64_t{8} << 20U;
constexpr uint64_t kMostParts = 10'000;
constexpr int kMostBucketAttempts = 3;

class Bucket {
 public:
  // The query in `url` must be sorted, with = after every name, because older versions of libcurl
  // sign it without normalising it.
  Result<HttpResponse> ask(std::string method, std::string url, std::string_view body = {},
                           int sink = -1) {
    HttpRequest request{.url = std::move(url), .method = std::move(method), .body = body};
    if (sink >= 0) {
      request.sink = [sink](long /*status*/, std::string_view bytes) -> Result<> {
        if (const int error = write_fully(sink, bytes))
          return fail_errno("write", "a download", error);
        return {};
      };
    }
    return send(request, sink);
  }

  // Joins an upload's parts. The store may take minutes, during which Amazon sends only blanks.
  Result<> complete(const std::string& url, const std::string& upload, std::string_view list) {
    const Result<HttpResponse> answer = send(
        {.url = concat(url, "?", upload), .method = "POST", .body = list, .is_slow = true}, -1);
    if (answer && answer->body.contains("<CompleteMultipartUploadResult")) return {};
    // If an attempt succeeded and its answer was lost, the next finds no such upload. No name is
    // used twice, so an object that exists is this one.
    if (ask("HEAD", url)) return {};
    CARREL_CHECK(answer);
    return fail(Code::node_unavailable, "the bucket did not confirm an upload",
                "nothing was lost; try again");
  }

  std::string escape(std::string_view text) const { return client_.escape(text); }

 private:
  Result<HttpResponse> send(const HttpRequest& request, int sink) {
    for (int attempt = 1;; ++attempt) {
      if (sink >= 0 && (::ftruncate(sink, 0) != 0 || ::lseek(sink, 0, SEEK_SET) != 0))
        return fail_errno("write", "a download");
      if (!credentials_) {
        CARREL_TRY(credentials_, find_bucket_credentials(client_, request.url));
      }
      const BucketCredentials credentials = credentials_.value();
      CARREL_TRY(HttpResponse response, client_.send(signed_with(credentials, request)));
      // CompleteMultipartUpload can fail after status 200 has been sent, with the error in the
      // body.
      const bool failed_late = response.status == 200 && response.body.contains("<Error>");
      if (response.status / 100 == 2 && !failed_late) return response;
      // Stores differ in how they name expired credentials, and the answer to a HEAD has no body.
      const bool renews =
          credentials.is_renewable && (response.status == 400 || response.status == 403);
      if (renews) credentials_.reset();
      const bool may_pass = response.worth_retrying || failed_late || renews ||
                            xml_element(response.body, "Code") == "RequestTimeout";
      if (attempt == kMostBucketAttempts || !may_pass) return refusal(response, credentials);
      std::this_thread::sleep_for(std::chrono::milliseconds(100 * attempt * attempt));
    }
  }

  static HttpRequest signed_with(const BucketCredentials& credentials, HttpRequest request) {
    request.aws_region = bucket_region();
    request.aws_login = concat(credentials.key_id, ":", credentials.secret);
    request.headers = {"x-amz-content-sha256: " + digest_of(request.body).substr(sizeof "sha256"),
                       "content-type: application/octet-stream"};
    if (!credentials.session_token.empty())
      request.headers.push_back("x-amz-security-token: " + credentials.session_token);
    if (!request.body.empty()) {
      Hash md5("md5");
      md5.add(request.body);
      request.headers.push_back("content-md5: " + to_base64(md5.bytes()));
    }
    return request;
  }

  static std::string hint_for(const std::string& code, const BucketCredentials& credentials) {
    constexpr std::string_view kRoles =
        "a role, through AWS_WEB_IDENTITY_TOKEN_FILE or AWS_CONTAINER_CREDENTIALS_FULL_URI";
    if (credentials.key_id.empty())
      return concat("give the daemon AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or ", kRoles);
    if (!credentials.is_renewable && code == "ExpiredToken")
      return concat(
          "AWS_SESSION_TOKEN cannot be renewed: start the daemon without the keys and with ",
          kRoles);
    return concat("check that the bucket exists, its URL, AWS_REGION, ",
                  credentials.is_renewable ? "and what the role may do"
                                           : "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }

  static std::unexpected<Error> refusal(const HttpResponse& response,
                                        const BucketCredentials& credentials) {
    if (response.status == 0)
      return fail(Code::node_unavailable,
                  "the bucket cannot be reached: " + printable(response.body),
                  "nothing was lost; check its URL, and try again");
    const std::string code = xml_element(response.body, "Code");
    return fail(code == "NoSuchKey" ? Code::not_found : Code::node_unavailable,
                concat("the bucket answered ", response.status, " ", printable(code)),
                hint_for(code, credentials));
  }

  HttpClient client_;
  std::optional<BucketCredentials> credentials_;
};

Result<std::string> part_of(int file, uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  if (::pread(file, bytes.data(), size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size))
    return fail_errno("read", "an archive");
  return bytes;
}

Result<> put_parts(Bucket& bucket, const std::string& url, const std::string& upload, int file,
                   uint64_t size) {
  const uint64_t part_size = std::max(kSmallestPart, (size / kMostParts) + 1);
  std::string list = "<CompleteMultipartUpload>";
  for (uint64_t offset = 0, number = 1; offset < size; offset += part_size, ++number) {
    CARREL_TRY(const std::string bytes, part_of(file, offset, std::min(part_size, size - offset)));
    CARREL_TRY(const HttpResponse taken,
               bucket.ask("PUT", concat(url, "?partNumber=", number, "&", upload), bytes));
    list +=
        concat("<Part><PartNumber>", number, "</PartNumber><ETag>", taken.etag, "</ETag></Part>");
  }
  return bucket.complete(url, upload, list + "</CompleteMultipartUpload>");
}

}  // namespace

Result<> put_object(const std::string& url, int file) {
  struct stat status{};
  if (::fstat(file, &status) != 0) return fail_errno("read", "an archive");
  const auto size = static_cast<uint64_t>(status.st_size);
  Bucket bucket;
  if (size <= kSmallestPart) {
    CARREL_TRY(const std::string bytes, part_of(file, 0, size));
    CARREL_CHECK(bucket.ask("PUT", url, bytes));
    return {};
  }
  CARREL_TRY(const HttpResponse begun, bucket.ask("POST", url + "?uploads="));
  const std::string upload = "uploadId=" + bucket.escape(xml_element(begun.body, "UploadId"));
  Result<> whole = put_parts(bucket, url, upload, file, size);
  if (!whole) std::ignore = bucket.ask("DELETE", concat(url, "?", upload));
  return whole;
}

Result<> get_object(const std::string& url, int file) {
  CARREL_CHECK(Bucket().ask("GET", url, {}, file));
  return {};
}

Result<> delete_object(const std::string& url) {
  const Result<HttpResponse> answer = Bucket().ask("DELETE", url);
  if (!answer && answer.error().code != Code::not_found) return std::unexpected(answer.error());
  return {};
}

}  // namespace carrel::content
