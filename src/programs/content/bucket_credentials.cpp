#include "programs/content/bucket_credentials.h"

#include <thread>

#include "lib/address/address.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/json/json.h"
#include "model/text/xml.h"

namespace carrel::content {
namespace {

constexpr int kMostCredentialAttempts = 3;

// The file is read each time, because Kubernetes replaces the token in it.
Result<std::string> token_in(const std::string& file, std::string_view variable) {
  const Result<std::string> text = read_file(file, size_t{1} << 20U);
  if (text) return std::string(trim(*text));
  return fail(Code::node_unavailable, text.error().message,
              concat(variable, " must be the absolute path of a file that the daemon can read"));
}

// Returns the body of the answer. `source` and `hint` are for the error.
Result<std::string> ask_for_credentials(HttpClient& client, const HttpRequest& request,
                                        std::string_view source, std::string hint) {
  for (int attempt = 1;; ++attempt) {
    CARREL_TRY(HttpResponse response, client.send(request));
    if (response.status == 200) return std::move(response.body);
    // STS gives these two passing faults the status 400.
    const std::string code = xml_element(response.body, "Code");
    const bool may_pass =
        response.worth_retrying || code == "Throttling" || code == "IDPCommunicationError";
    if (!may_pass || attempt == kMostCredentialAttempts)
      return fail(Code::node_unavailable,
                  concat("cannot get the bucket's credentials from ", source, ": ",
                         response.status == 0 ? printable(response.body)
                                              : concat("it answered ", response.status,
                                                       code.empty() ? "" : " ", printable(code))),
                  std::move(hint));
    std::this_thread::sleep_for(std::chrono::milliseconds(200 * attempt * attempt));
  }
}

Result<BucketCredentials> role_credentials(BucketCredentials found, std::string_view source) {
  found.is_renewable = true;
  if (!found.key_id.empty() && !found.secret.empty() &&
      !has_control_character(found.key_id + found.session_token))
    return found;
  return fail(Code::node_unavailable, concat(source, " gave no usable credentials"),
              "check that URL");
}

// Amazon has its own hosts for STS. Other stores, such as MinIO and Ceph, answer it themselves.
Result<std::string> sts_url_for(const std::string& url) {
  if (auto given = environment_variable("AWS_ENDPOINT_URL_STS")) return std::move(*given);
  CARREL_TRY(const WebUrl bucket, parse_web_url(url));
  for (const std::string_view domain : {".amazonaws.com", ".amazonaws.com.cn"}) {
    if (bucket.host.ends_with(domain)) return concat("https://sts.", bucket_region(), domain, "/");
  }
  return origin_of(url) + "/";
}

Result<BucketCredentials> assume_role(HttpClient& client, const std::string& token_file,
                                      const std::string& url) {
  CARREL_TRY(const std::string token, token_in(token_file, "AWS_WEB_IDENTITY_TOKEN_FILE"));
  CARREL_TRY(const std::string sts, sts_url_for(url));
  std::string form =
      concat("Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleSessionName=",
             client.escape(environment_variable("AWS_ROLE_SESSION_NAME").value_or("carrel")),
             "&WebIdentityToken=", client.escape(token));
  if (const auto role = environment_variable("AWS_ROLE_ARN"))
    form += "&RoleArn=" + client.escape(*role);
  CARREL_TRY(const std::string xml,
             ask_for_credentials(
                 client, {.url = sts, .form = form}, quote(sts),
                 "check AWS_ROLE_ARN, and that the role trusts the token in "
                 "AWS_WEB_IDENTITY_TOKEN_FILE; AWS_ENDPOINT_URL_STS names another server"));
  return role_credentials({xml_element(xml, "AccessKeyId"), xml_element(xml, "SecretAccessKey"),
                           xml_element(xml, "SessionToken")},
                          quote(sts));
}

// The agents of ECS and EKS listen on addresses that do not leave the machine.
bool is_on_this_machine(const std::string& host) {
  return is_loopback(host) || host == "fd00:ec2::23" ||
         (host.starts_with("169.254.170.") &&
          host.find_first_not_of("0123456789.") == std::string::npos);
}

Result<BucketCredentials> ask_container_agent(HttpClient& client, const std::string& url) {
  constexpr std::string_view kSource = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
  const Result<WebUrl> agent = parse_web_url(url);
  if (!agent || !(agent->tls || is_on_this_machine(agent->host)))
    return fail(Code::node_unavailable,
                concat(kSource, " is neither an https URL nor that of an agent on this machine"),
                "nothing was sent; use https, loopback, or the address that ECS or EKS gives");
  std::string token = environment_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").value_or("");
  if (const auto file = environment_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")) {
    CARREL_TRY(token, token_in(*file, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
  }
  if (has_control_character(token))
    return fail(Code::node_unavailable, "the container's authorization token is not one line",
                "check AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  HttpRequest request{.url = url, .is_direct = is_on_this_machine(agent->host)};
  if (!token.empty()) request.headers.push_back("Authorization: " + token);
  CARREL_TRY(const std::string text,
             ask_for_credentials(client, request, kSource,
                                 "check that its agent runs, and that this container has a role"));
  const auto body = parse_json(text, "");
  const json::object* fields = body ? body->if_object() : nullptr;
  return role_credentials({text_at(fields, "AccessKeyId"), text_at(fields, "SecretAccessKey"),
                           text_at(fields, "Token")},
                          kSource);
}

}  // namespace

Result<BucketCredentials> find_bucket_credentials(HttpClient& client, const std::string& url) {
  if (const auto key_id = environment_variable("AWS_ACCESS_KEY_ID"))
    return BucketCredentials{*key_id, environment_variable("AWS_SECRET_ACCESS_KEY").value_or(""),
                             environment_variable("AWS_SESSION_TOKEN").value_or("")};
  if (const auto file = environment_variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
    return assume_role(client, *file, url);
  if (const auto agent = environment_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
    return ask_container_agent(client, *agent);
  if (environment_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"))
    return fail(Code::node_unavailable, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI names no host",
                "on ECS, set AWS_CONTAINER_CREDENTIALS_FULL_URI="
                "http://169.254.170.2$AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  return BucketCredentials();
}

std::string bucket_region() {
  return environment_variable("AWS_REGION")
      .value_or(environment_variable("AWS_DEFAULT_REGION").value_or("us-east-1"));
}

}  // namespace carrel::content
