#include "frontends/http/paging.h"

#include "lib/base/text.h"

namespace carrel::frontends::http {

Result<Page> page_asked(const Exchange& exchange) {
  std::optional<std::string> after = from_hex(exchange.query.text("cursor"));
  if (!after)
    return fail(Code::invalid_request, "the cursor is not one that this server gave",
                "pass next_cursor on as it is");
  return Page{std::move(*after), exchange.query.number("limit", 100)};
}

Handled reply_page(Exchange* exchange, std::string_view name, json::array items, KeyOf key_of,
                   bool is_cut_short) {
  CARREL_CO_TRY(const Page page, page_asked(*exchange));
  std::map<std::string, json::value*> ordered;
  for (json::value& item : items) ordered[key_of(item.as_object())] = &item;
  json::array shown;
  std::string last;
  auto next = ordered.upper_bound(page.after);
  for (; next != ordered.end() && shown.size() < page.limit; ++next) {
    shown.push_back(std::move(*next->second));
    last = next->first;
  }
  json::object body;
  body[name] = std::move(shown);
  body["next_cursor"] =
      next != ordered.end() || is_cut_short ? json::value(to_hex(last)) : json::value();
  co_return co_await exchange->response.reply(body);
}

}  // namespace carrel::frontends::http
