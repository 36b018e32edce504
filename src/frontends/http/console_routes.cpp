#include "frontends/http/console_files.h"
#include "frontends/http/route.h"
#include "services/views/views.h"

namespace carrel::frontends::http {

// The console's page, and signing in to it.
namespace {

Handled lead_to_console(Exchange* x) {
  x->response.add_header("Location", "console/");
  return x->response.reply_empty(302);
}

Handled console_file(Exchange* x) { return reply_with_console_file(x, x->path.at("path")); }

constexpr auto kSignInFields = std::to_array<Parameter>(
    {{"code", Parameter::Type::string, true, "From the link that `carrel console` prints."}});

Handled sign_in(Exchange* x) {
  // The body has a small limit because this route needs no token.
  CARREL_CO_TRY(const std::string text, co_await x->request.read_text(1024, "the body"));
  CARREL_CO_TRY(json::value body, parse_json(text, "the body"));
  CARREL_CO_TRY(const Arguments given,
                Arguments::check("the body", kSignInFields, std::move(body)));
  CARREL_CO_TRY(const NewToken made, co_await x->services().tokens.redeem(given.text("code")));
  json::object shown = token_json(made.stored);
  shown["token"] = made.secret;
  co_return co_await x->response.reply(shown, 201);
}

Handled show_session(Exchange* x) {
  CARREL_CO_TRY(const LabelledToken token, x->services().tokens.own(*x->who()));
  co_return co_await x->response.reply(token_json(token));
}

Handled sign_out(Exchange* x) {
  CARREL_CO_CHECK(x->services().tokens.own(*x->who()));
  // Take the authority out of the exchange, or the revocation would interrupt this request.
  const Authority who = std::exchange(x->authority, std::nullopt).value();
  CARREL_CO_CHECK(co_await x->services().tokens.revoke(&who, who.token));
  co_return co_await x->response.reply_empty();
}

}  // namespace

std::vector<Route> console_routes() {
  return {
      {.method = "GET",
       .path = "/",
       .operation = "findConsoleFromRoot",
       .summary = "Lead to the console.",
       .needs = Needs::nothing,
       .statuses = "302",
       .handle = lead_to_console},
      {.method = "GET",
       .path = "/console",
       .operation = "findConsole",
       .summary = "Lead to the console.",
       .needs = Needs::nothing,
       .statuses = "302",
       .handle = lead_to_console},
      {.method = "GET",
       .path = "/console/{path...}",
       .operation = "getConsoleFile",
       .summary = "The console's page and its files.",
       .needs = Needs::nothing,
       .gives = "*/*",
       .handle = console_file},
      {.method = "POST",
       .path = "/v1/session",
       .operation = "signIn",
       .summary = "Exchange a sign-in code, once, for a token that lasts 12 hours.",
       .needs = Needs::nothing,
       .fields = kSignInFields,
       .statuses = "201",
       .gives = "NewToken",
       .handle = sign_in},
      {.method = "GET",
       .path = "/v1/session",
       .operation = "getSession",
       .summary = "Show the caller's own token.",
       .gives = "Token",
       .handle = show_session},
      {.method = "DELETE",
       .path = "/v1/session",
       .operation = "signOut",
       .summary = "Revoke the caller's own token.",
       .statuses = "204",
       .handle = sign_out},
  };
}

}  // namespace carrel::frontends::http
