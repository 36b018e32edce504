#include <fcntl.h>

#include <map>
#include <thread>

#include "lib/address/address.h"
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "programs/content/calls.h"
#include "programs/content/docker_login.h"
#include "programs/content/http_client.h"
#include "programs/content/manifest.h"

namespace carrel::content {
namespace {

using namespace std::chrono_literals;

constexpr int kAttempts = 5;
constexpr int64_t kLongestWaitSeconds = 30;
// The most registries, one redirecting to the next, that may each ask for a token.
constexpr int kMostChallenges = 3;
constexpr std::string_view kManifestTypes =
    "Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json";

// Parses the parameters of a WWW-Authenticate header, such as: Bearer realm="…",service="…"
std::map<std::string, std::string> parse_challenge(std::string_view text) {
  std::map<std::string, std::string> parameters;
  text.remove_prefix(std::min(text.find(' '), text.size()));
  for (size_t equals = 0; (equals = text.find('=')) != std::string_view::npos;) {
    const size_t start = text.find_first_not_of(", ");
    const std::string key = lower_case(trim(text.substr(start, equals - start)));
    text.remove_prefix(equals + 1);
    const bool quoted = text.starts_with('"');
    if (quoted) text.remove_prefix(1);
    const size_t end = std::min(text.find(quoted ? '"' : ','), text.size());
    parameters[key] = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parameters;
}

// Describes a failed response, quoting the registry's own error message if it sent one.
std::string explanation(const HttpResponse& response) {
  if (response.status == 0) return printable(response.body);
  const auto body = parse_json(response.body, "");
  const json::array* errors = array_at(body ? body->if_object() : nullptr, "errors");
  const std::string said =
      errors != nullptr && !errors->empty() ? text_at(errors->front().if_object(), "message") : "";
  return concat("it answered ", response.status, said.empty() ? "" : " " + quote(said));
}

// Returns the URL up to the end of its host and port.
bool asks_for_token(const HttpResponse& response) {
  return response.status == 401 && lower_case(response.challenge).starts_with("bearer");
}

class Registry final : public Blobs {
 public:
  Registry(Work& work, ImageReference reference, const wire::PullImage& call)
      : work_(work),
        reference_(std::move(reference)),
        login_(call.login),
        host_(reference_.registry == kDockerHub ? "registry-1.docker.io" : reference_.registry),
        plain_allowed_(call.plain_http || is_loopback_url("https://" + host_)) {}

  Result<std::string> fetch_manifest(const std::string& tag_or_digest) {
    const auto request = [] { return HttpRequest{.headers = {std::string(kManifestTypes)}}; };
    return get("manifests/" + tag_or_digest, request);
  }

  Result<std::string> manifest(const Descriptor& wanted) override {
    return fetch_manifest(wanted.digest);
  }

  Result<Fd> blob(const Descriptor& wanted, const std::string& label) override {
    const std::string path = work_.draft("download");
    CARREL_CHECK(make_directories(parent_of(path), 0700));
    CARREL_TRY(Fd file, open_path(path, O_RDWR | O_CREAT | O_EXCL | O_APPEND, 0600));
    ::unlink(path.c_str());
    uint64_t have = 0;
    bool starting = true;
    const auto sink = [&](long status, std::string_view bytes) -> Result<> {
      // A server may ignore Range and send the blob from its start.
      if (std::exchange(starting, false) && status != 206 && ::ftruncate(file.get(), 0) == 0)
        have = 0;
      if (bytes.size() > wanted.size - have) {
        return damaged(concat(label, " is longer than its manifest says, so its digest is wrong"));
      }
      if (const int error = write_fully(file.get(), bytes))
        return fail_errno("store", label, error);
      have += bytes.size();
      work_.progress("downloading " + label, have, wanted.size);
      return {};
    };
    CARREL_CHECK(get("blobs/" + wanted.digest, [&] {
      starting = true;
      HttpRequest request{.sink = sink};
      if (have > 0 && have < wanted.size)
        request.headers.push_back(concat("Range: bytes=", have, "-"));
      return request;
    }));
    ::lseek(file.get(), 0, SEEK_SET);
    return file;
  }

 private:
  std::string base() const { return concat(plain_ ? "http://" : "https://", host_, "/"); }

  Result<HttpResponse> with_retries(const std::function<HttpRequest()>& make) {
    for (int attempt = 1;; ++attempt) {
      const HttpRequest request = make();
      CARREL_TRY(HttpResponse response, client_.send(request));
      if (response.speaks_no_tls && plain_allowed_ && !std::exchange(plain_, true)) continue;
      // Docker Hub's limit on pulls lasts for hours.
      const bool is_hopeless =
          response.status == 429 && response.retry_after_seconds > kLongestWaitSeconds;
      if (!response.worth_retrying || is_hopeless || attempt == kAttempts) return response;
      work_.progress(
          concat("trying again (", attempt + 1, " of ", kAttempts, "): ", explanation(response)), 0,
          0);
      const std::chrono::seconds asked(
          std::clamp<int64_t>(response.retry_after_seconds, 0, kLongestWaitSeconds));
      std::this_thread::sleep_for(std::max<Clock::duration>(asked, 100ms * (1U << attempt)));
    }
  }

  Result<std::string> get(const std::string& path, const std::function<HttpRequest()>& make) {
    const auto send = [&] {
      return with_retries([&] {
        HttpRequest request = make();
        request.url = concat(base(), "v2/", reference_.repository, "/", path);
        if (!authorization_.empty()) request.headers.push_back("Authorization: " + authorization_);
        return request;
      });
    };
    CARREL_TRY(HttpResponse response, send());
    // Any request may get a 401, because a token can expire between two layers.
    if (response.status == 401 && !was_redirected(response)) {
      CARREL_CHECK(answer_challenge(response));
      CARREL_TRY(response, send());
    }
    // A registry that this one redirects to gets a token of its own, and never the login.
    for (int i = 0; i < kMostChallenges && asks_for_token(response) && was_redirected(response);
         ++i) {
      const std::string url = response.final_url;
      CARREL_TRY(const std::string token, fetch_token(response, std::nullopt));
      CARREL_TRY(response, with_retries([&] {
                   HttpRequest request = make();
                   request.url = url;
                   request.headers.push_back("Authorization: Bearer " + token);
                   return request;
                 }));
      if (response.final_url == url) break;
    }
    if (response.status / 100 != 2) return refusal(response);
    return std::move(response.body);
  }

  bool was_redirected(const HttpResponse& response) const {
    // libcurl spells a URL that it has followed without the default port.
    const auto asked = parse_server_url(base());
    const auto reached = parse_server_url(origin_of(response.final_url));
    return !asked || !reached || asked->tls != reached->tls || asked->port != reached->port ||
           lower_case(asked->host) != lower_case(reached->host);
  }

  std::string basic_authorization() const {
    return "Basic " + to_base64(concat(login_->user, ":", login_->password));
  }

  Result<> answer_challenge(const HttpResponse& challenged) {
    if (!asks_for_token(challenged)) {
      if (!login_) return refusal(challenged);
      authorization_ = basic_authorization();
      return {};
    }
    CARREL_TRY(const std::string token, fetch_token(challenged, login_));
    authorization_ = "Bearer " + token;
    return {};
  }

  Result<std::string> fetch_token(const HttpResponse& challenged,
                                  const std::optional<wire::Login>& login) {
    auto parameters = parse_challenge(challenged.challenge);
    const std::string realm = parameters["realm"];
    if (!realm.starts_with("https://") && !plain_) {
      return fail(Code::image_unavailable,
                  concat(host_, " asks for the login to go to ", quote(realm), ", without TLS"),
                  "nothing was sent; have the registry name an https address");
    }
    // After a redirect, the repository may have another name.
    std::string scope = parameters["scope"];
    if (scope.empty()) scope = concat("repository:", reference_.repository, ":pull");
    const std::string query =
        concat("service=", client_.escape(parameters["service"]), "&scope=", client_.escape(scope));
    HttpRequest request{.url = concat(realm, realm.contains('?') ? "&" : "?", query)};
    if (login && login->user == kIdentityTokenUser) {
      request.url = realm;
      request.form = concat(query, "&client_id=carrel&grant_type=refresh_token&refresh_token=",
                            client_.escape(login->password));
    } else if (login) {
      request.headers.push_back("Authorization: " + basic_authorization());
    }
    CARREL_TRY(HttpResponse response, with_retries([&] { return request; }));
    // A token server's refusal counts as that of its registry.
    response.final_url = challenged.final_url;
    if (response.status != 200) return refusal(response);
    const auto body = parse_json(response.body, "");
    const json::object* granted = body ? body->if_object() : nullptr;
    std::string token = text_at(granted, "token");
    if (token.empty()) token = text_at(granted, "access_token");
    if (token.empty() || has_control_character(token)) {
      return fail(Code::image_unavailable, concat(quote(realm), " gave no usable token"),
                  "ask whoever runs the registry");
    }
    return token;
  }

  std::string hint_for_rate_limit(const HttpResponse& response) const {
    const std::chrono::seconds wait(response.retry_after_seconds);
    const std::string later =
        wait > 0s ? concat("try again in ", format_duration(wait)) : "try again later";
    if (login_ || was_redirected(response)) return "its limit on pulls is used up: " + later;
    return concat("its limit on pulls without a login is used up: run `docker login ",
                  reference_.registry, "`, or ", later);
  }

  std::unexpected<Error> refusal(const HttpResponse& response) const {
    std::string hint = "check the registry's address, HTTPS_PROXY and SSL_CERT_FILE, and try again";
    if (response.speaks_no_tls && !plain_)
      hint = "if the registry speaks plain HTTP, add --insecure";
    if (response.status == 404) hint = "check the name and the tag";
    if (response.status == 429) hint = hint_for_rate_limit(response);
    if (response.status == 401 && was_redirected(response)) {
      hint = concat("it redirects to ", printable(origin_of(response.final_url)),
                    ", which wants a login of its own: run `docker login` for that registry, and "
                    "pull the image by its name there");
    } else if (response.status == 401 || response.status == 403) {
      hint = concat(
          login_ ? "the login was refused or may not read it: " : "there is no login for it: ",
          "check the name, and run `docker login ", reference_.registry, "`");
    }
    return fail(Code::image_unavailable,
                concat("cannot pull ", quote(reference_.name()), " from ", host_, ": ",
                       explanation(response)),
                std::move(hint));
  }

  Work& work_;
  ImageReference reference_;
  std::optional<wire::Login> login_;
  std::string host_;
  bool plain_allowed_;
  bool plain_ = false;
  std::string authorization_;
  HttpClient client_;
};

}  // namespace

Result<Image> perform(Work& work, const wire::PullImage& call) {
  CARREL_TRY(const ImageReference reference, parse_image_reference(call.reference));
  work.allow(call.largest);
  Registry registry(work, reference, call);
  CARREL_TRY(std::string document,
             registry.fetch_manifest(reference.digest.empty() ? reference.tag : reference.digest));
  if (!reference.digest.empty())
    CARREL_CHECK(check_digest("the manifest", digest_of(document), reference.digest));
  return build_from_manifest(work, registry, std::move(document), reference.name());
}

}  // namespace carrel::content
