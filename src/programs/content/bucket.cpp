#include "programs/content/bucket.h"

#include <sys/stat.h>
#include <unistd.h>
#include <thread>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "programs/content/http_client.h"

namespace carrel::archives {

namespace {

constexpr uint64_t kSmallestPart = uint64_t{8} << 20U;
constexpr uint64_t kMostParts = 10'000;
constexpr int kMostBucketAttempts = 3;

std::string element_of(std::string_view xml, std::string_view name) {
  const size_t tag = xml.find(concat("<", name, ">"));
  if (tag == std::string_view::npos) return "";
  xml.remove_prefix(tag + name.size() + 2);
  return std::string(xml.substr(0, xml.find('<')));
}

class Bucket {
 public:
  // The query in `url` must be sorted, with = after every name, because older versions of libcurl
  // sign it without normalising it.
  Result<HttpResponse> ask(std::string method, std::string url, std::string_view body = {},
                           int sink = -1) {
    HttpRequest request{.url = std::move(url), .method = std::move(method), .body = body};
    request.aws_region = environment_variable("AWS_REGION").value_or("us-east-1");
    request.aws_login = concat(environment_variable("AWS_ACCESS_KEY_ID").value_or(""), ":",
                               environment_variable("AWS_SECRET_ACCESS_KEY").value_or(""));
    request.headers = {"x-amz-content-sha256: " + digest_of(body).substr(sizeof "sha256"),
                       "content-type: application/octet-stream"};
    if (const auto token = environment_variable("AWS_SESSION_TOKEN"))
      request.headers.push_back("x-amz-security-token: " + *token);
    if (!body.empty()) {
      Hash md5("md5");
      md5.add(body);
      request.headers.push_back("content-md5: " + to_base64(md5.bytes()));
    }
    if (sink >= 0) {
      request.sink = [sink](long /*status*/, std::string_view bytes) -> Result<> {
        if (const int error = write_fully(sink, bytes))
          return fail_errno("write", "a download", error);
        return {};
      };
    }
    for (int attempt = 1;; ++attempt) {
      if (sink >= 0 && (::ftruncate(sink, 0) != 0 || ::lseek(sink, 0, SEEK_SET) != 0))
        return fail_errno("write", "a download");
      CARREL_TRY(HttpResponse response, client_.send(request));
      // CompleteMultipartUpload can fail after status 200 has been sent, with the error in the
      // body.
      const bool failed_late = response.status == 200 && response.body.contains("<Error>");
      if (response.status / 100 == 2 && !failed_late) return response;
      if (attempt == kMostBucketAttempts || !(response.worth_retrying || failed_late))
        return refusal(response);
      std::this_thread::sleep_for(std::chrono::milliseconds(100 * attempt * attempt));
    }
  }

  std::string escape(std::string_view text) const { return client_.escape(text); }

 private:
  static std::unexpected<Error> refusal(const HttpResponse& response) {
    if (response.status == 0)
      return fail(Code::node_unavailable,
                  "the bucket cannot be reached: " + printable(response.body),
                  "nothing was lost; try again");
    const std::string code = element_of(response.body, "Code");
    return fail(code == "NoSuchKey" ? Code::not_found : Code::node_unavailable,
                concat("the bucket answered ", response.status, " ", printable(code)),
                "check its URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }

  HttpClient client_;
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
  CARREL_CHECK(bucket.ask("POST", concat(url, "?", upload), list + "</CompleteMultipartUpload>"));
  return {};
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
  const std::string upload = "uploadId=" + bucket.escape(element_of(begun.body, "UploadId"));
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

}  // namespace carrel::archives
