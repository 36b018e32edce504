#include "frontends/e2b/local_tls.h"

#include "lib/address/address.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/trust_files.h"

namespace carrel::frontends::e2b {
namespace {

constexpr char kTlsHandshakeRecord = 0x16;

std::string system_authorities() {
  for (const char* path : kSystemTrustFiles) {
    if (std::string text = read_file(path).value_or(""); !text.empty()) return text;
  }
  return "";
}

Result<std::vector<NamedText>> write_trust_files(const std::string& folder,
                                                 const std::string& authority,
                                                 const std::vector<NamedText>& present) {
  CARREL_CHECK(make_directories(folder, 0700));
  std::vector<NamedText> variables;
  for (const auto& [name, path] : present) {
    // Node adds this file to its own authorities, whereas Python's replace them.
    const bool adds = name == "NODE_EXTRA_CA_CERTS";
    std::string text = !path.empty() ? read_file(path).value_or("")
                       : adds        ? ""
                                     : system_authorities();
    if (text.empty() && !adds) continue;
    if (!text.contains(authority)) text += "\n" + authority;
    const std::string file = concat(folder, "/", stable_hash(text), ".pem");
    if (read_file(file) != text) CARREL_CHECK(replace_file(file, text, 0644));
    variables.push_back({name, file});
  }
  return variables;
}

}  // namespace

bool offers_local_tls(const Services& services) {
  const auto url = parse_server_url(services.url);
  return services.url.starts_with("http:") && services.domain.empty() && url &&
         is_loopback(url->host);
}

Task<const net::Tls*> local_tls_for(const Services* services, net::Socket* socket) {
  const bool has_byte = co_await socket->fill_to(1);
  if (!has_byte || socket->unread().front() != kTlsHandshakeRecord || !offers_local_tls(*services))
    co_return nullptr;
  const Result<> prepared = co_await services->local_certificates.prepare();
  co_return prepared ? &services->local_certificates.local_server() : nullptr;
}

Task<Result<std::vector<NamedText>>> trust_variables(const Services* services,
                                                     std::vector<NamedText> present) {
  CARREL_CO_CHECK(co_await services->local_certificates.prepare());
  const auto job =
      [folder = services->home + "/trust", authority = services->local_certificates.authority(),
       present = std::move(present)] { return write_trust_files(folder, authority, present); };
  co_return co_await on_own_thread(&services->loop, job);
}

}  // namespace carrel::frontends::e2b
