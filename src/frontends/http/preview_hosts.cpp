#include "frontends/http/preview_hosts.h"

#include "frontends/e2b/key_spelling.h"
#include "frontends/http/forwarding.h"
#include "frontends/http/relay.h"
#include "frontends/http/routing.h"
#include "lib/address/address.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::frontends::http {
namespace {

// With the port and its dash, these fit the 63 characters of a label.
constexpr size_t kHashDigits = 16;
constexpr size_t kProofDigits = 24;
constexpr size_t kNameDigits = kTokenIdDigits + kHashDigits + kProofDigits;
constexpr size_t kMostRememberedConversations = 4096;

// A conversation that is made anew under an old id must not answer to the old names.
std::string hash_of_conversation(const Conversation& conversation) {
  Sha256 hash;
  hash.add(concat(conversation.tenant, " ", conversation.created_ms, " ", conversation.id));
  return to_hex(hash.bytes()).substr(0, kHashDigits);
}

Result<std::string> preview_name(const Tokens& tokens, const std::string& token,
                                 std::string_view hash, uint16_t port) {
  CARREL_TRY(const std::string proof, tokens.sign(token, concat("preview ", hash, " ", port)));
  return concat(token, hash, to_hex(proof).substr(0, kProofDigits));
}

std::unexpected<Error> preview_is_over() {
  return fail(Code::unauthenticated,
              "this preview's address was altered, or has ended with its token or its conversation",
              "open the preview again");
}

// Drops those parts of a list with semicolons whose names are among `names`. The first `kept` stay.
std::string without_parts(std::string_view list, std::initializer_list<std::string_view> names,
                          size_t kept) {
  std::vector<std::string_view> parts;
  for (const std::string_view each : split(list, ';')) {
    const std::string_view part = trim(each);
    const std::string name = lower_case(part.substr(0, part.find_first_of("= \t")));
    if (parts.size() < kept || std::ranges::count(names, name) == 0) parts.push_back(part);
  }
  return join(parts, "; ");
}

// A cookie stays with its own host. In the console's frame it is a third party's, which a browser
// keeps only with these attributes, and only for https or localhost.
std::string preview_cookie(std::string_view cookie, bool is_secure_context) {
  if (!is_secure_context) return without_parts(cookie, {"domain"}, 1);
  return without_parts(cookie, {"domain", "samesite", "secure", "partitioned"}, 1) +
         "; Secure; SameSite=None; Partitioned";
}

void amend_preview_response(const net::Head* request, uint16_t port, net::Headers& headers) {
  // Browsers send this header only to https and localhost.
  const bool is_secure_context = !request->header("sec-fetch-site").empty();
  const std::string inside = concat("http://localhost:", port, "/");
  // Clear-Site-Data acts on the whole domain, and X-Frame-Options would leave the frame blank.
  headers = net::without(std::move(headers), "clear-site-data x-frame-options referrer-policy");
  for (auto& [name, value] : headers) {
    if (name == "set-cookie") value = preview_cookie(value, is_secure_context);
    if (name == "content-security-policy") value = without_parts(value, {"frame-ancestors"}, 0);
    if (name == "location" && value.starts_with(inside)) value.erase(0, inside.size() - 1);
  }
  // The host's name is the credential.
  headers.emplace_back("referrer-policy", "same-origin");
  // Two previews under one domain could otherwise join through document.domain.
  headers.emplace_back("origin-agent-cluster", "?1");
}

}  // namespace

Handled show_error_in_frame(Exchange* x, Result<> outcome) {
  if (outcome || is_elsewhere(outcome) || x->response.is_answered() ||
      !x->head().lists("accept", "text/html"))
    co_return outcome;
  co_return co_await x->response.reply_text(
      error_lines(outcome.error()), "text/plain; charset=utf-8", http_status(outcome.error().code));
}

void PreviewHosts::remember(const Conversation& conversation) {
  if (conversations_.size() >= kMostRememberedConversations) conversations_.clear();
  conversations_[hash_of_conversation(conversation)] = conversation.key();
}

Task<Result<std::optional<std::string>>> PreviewHosts::host_for(const Exchange* x, uint16_t port) {
  const std::optional<std::string> domain = domain_of_ports(*x);
  if (!domain) co_return std::nullopt;
  CARREL_CO_TRY(const ConversationView view, co_await x->conversations().find(x->who(), x->id()));
  CARREL_CO_TRY(const std::string name, preview_name(x->services().tokens, x->who()->token,
                                                     hash_of_conversation(view.stored), port));
  remember(view.stored);
  co_return concat(port, "-", name, ".", *domain);
}

bool PreviewHosts::takes(const net::Head& head) {
  const std::optional<PortHost> host = port_host_in(head);
  return host && host->name.size() == kNameDigits && from_hex(host->name);
}

Task<Result<ConversationKey>> PreviewHosts::find_conversation(const Exchange* x, std::string hash) {
  if (const auto found = conversations_.find(hash); found != conversations_.end())
    co_return found->second;
  const Conversations::Listing everything{.in_all_tenants = x->who()->scope.admin};
  CARREL_CO_TRY(const auto views, co_await x->conversations().list(x->who(), everything));
  for (const ConversationView& view : views) {
    if (hash_of_conversation(view.stored) != hash) continue;
    remember(view.stored);
    co_return view.stored.key();
  }
  co_return preview_is_over();
}

Handled PreviewHosts::admit(Exchange* x, std::string name, uint16_t port) {
  const Tokens& tokens = x->services().tokens;
  const std::string token = name.substr(0, kTokenIdDigits);
  const std::string hash = name.substr(kTokenIdDigits, kHashDigits);
  // This comes first, so that a stranger causes no query.
  const Result<std::string> expected = preview_name(tokens, token, hash, port);
  if (!expected || !same_secret(*expected, name)) co_return preview_is_over();
  CARREL_CO_TRY(x->authority, tokens.authority_of(token));
  // A token's holder can make such a name without asking for it.
  CARREL_CO_CHECK(require_shell(*x->who()));
  CARREL_CO_TRY(const ConversationKey key, co_await find_conversation(x, hash));
  CARREL_CO_CHECK(enter_tenant(x->authority.value(), key.tenant));
  x->path["id"] = key.id;
  CARREL_CO_CHECK(co_await x->admit(key.id));
  const Result<ConversationView> view = co_await x->conversations().find(x->who(), key.id);
  if (!view && view.error().code != Code::not_found) co_return std::unexpected(view.error());
  if (!view || hash_of_conversation(view->stored) != hash) co_return preview_is_over();
  co_return Result<>();
}

Handled PreviewHosts::handle(Exchange* x) {
  const net::Head& head = x->head();
  const PortHost host = port_host_in(head).value();
  CARREL_CO_TRY(const uint16_t port, parse_port(host.port));
  CARREL_CO_CHECK(co_await x->services().membership.catch_up());
  CARREL_CO_CHECK(co_await admit(x, host.name, port));
  // An open page must not wake a sleeping sandbox, whose server has not survived the sleep.
  CARREL_CO_TRY(const auto seen, co_await x->peek_at_sandbox());
  if (!seen)
    co_return fail(Code::port_closed, "the sandbox is not running", "start its server again");
  // Unlike the first handle, this one keeps the sandbox awake.
  auto sandbox = x->conversations().revisit(seen->principal(), seen->key(), seen->guest());
  Forwarding how{head.target, without_bearer_protocol(head.headers, head),
                 std::bind_front(amend_preview_response, &head, port)};
  // The app's own sign-in may use this header, but a token of Carrel's must not go with it.
  std::erase_if(how.headers, [x](const auto& each) {
    const std::string_view value = each.second;
    return each.first == "authorization" && x->services().tokens.authenticate(e2b::as_token(
                                                trim(value.substr(value.find(' ') + 1))));
  });
  // Development servers take any name beneath localhost, and refuse other domains.
  if (!head.header("host").contains(".localhost"))
    how.headers = with_host(std::move(how.headers), head, concat("localhost:", port));
  co_return co_await forward(x, std::move(sandbox), port, &how);
}

Task<> PreviewHosts::serve(Exchange* x) {
  const auto began = Clock::now();
  // Being on the local socket proves nothing here.
  x->authority.reset();
  Result<> outcome = co_await handle(x);
  if (is_elsewhere(outcome)) outcome = co_await relay_if_elsewhere(x, outcome);
  const Result<> shown = co_await show_error_in_frame(x, outcome);
  co_await x->finish(shown);
  record_request(*x, "previewHost", outcome, Clock::now() - began);
}

}  // namespace carrel::frontends::http
