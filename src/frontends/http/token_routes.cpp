#include "frontends/http/paging.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

using Type = Parameter::Type;

constexpr auto kTokenFields = std::to_array<Parameter>({
    {"label", Type::string, false, "What it is for, in up to 200 bytes."},
    {"tenant", Type::string, false, "Default `default`."},
    {"admin", Type::boolean, false, "May write environments, images and tokens, of every tenant."},
    {"environments", Type::string_list, false,
     "Globs. Default: all for the tenant `default`, and `default` for any other."},
    {"conversation", Type::string, false, "The only conversation that it may use."},
    {"grants", Type::string_list, false,
     "Globs over tools. Once given, commands and files need `shell`."},
    {"expires_in_ms", Type::integer, false, "Default: it never expires.", 1, kLargestSafeInteger},
});

Handled create_token(Exchange* x) {
  for (const std::string_view list : {"environments", "grants"}) {
    // A caller who sends an empty list means "none", but would get the default, which is wider.
    if (x->body.has(list) && x->body.list(list).empty()) {
      co_return fail(
          Code::invalid_request, concat(quote(list), " is empty"),
          R"(leave it out for the default, or give a name that nothing has, such as "none")");
    }
  }
  const Scope scope{x->body.optional_text("tenant").value_or(std::string(kDefaultTenant)),
                    x->body.flag("admin"), x->body.list("environments"),
                    x->body.optional_text("conversation"), x->body.list("grants")};
  CARREL_CO_TRY(const NewToken made, co_await x->services().tokens.create(
                                         x->who(), scope, x->body.number("expires_in_ms", 0),
                                         x->body.optional_text("label").value_or("")));
  json::object shown = token_json(made.stored);
  shown["token"] = made.secret;
  co_return co_await x->response.reply(shown, 201);
}

}  // namespace

std::vector<Route> token_routes() {
  return {
      {.method = "POST",
       .path = "/v1/tokens",
       .operation = "createToken",
       .summary = "Make a token. This is the only time that it is shown.",
       .needs = Needs::admin,
       .fields = kTokenFields,
       .statuses = "201",
       .gives = "NewToken",
       .handle = create_token},
  };
}

}  // namespace carrel::frontends::http
