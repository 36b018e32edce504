// Makes a route of each row of operations/table.cpp.
#include "frontends/http/paging.h"
#include "frontends/operations/handler.h"
#include "lib/base/text.h"

namespace carrel::frontends::http {
namespace {

using operations::Operation;

operations::Call call_of(const Exchange& x, const Operation& operation) {
  operations::Call call{x.services(), x.who(), {}, x.origin == Origin::node};
  for (const auto& [name, value] : x.path) call.texts.push_back({concat("{", name, "}"), value});
  const auto take = [&](Parameters parameters, const Arguments& given) {
    for (const Parameter& each : parameters) {
      const std::string name(each.name);
      if (each.type == Parameter::Type::string_list) {
        for (std::string& item : given.list(name)) call.texts.push_back({name, std::move(item)});
        // An empty list must not be taken for a missing one, which stands for everything.
        if (given.has(name) && given.list(name).empty()) call.texts.push_back({name, ""});
      } else if (each.type == Parameter::Type::boolean ? given.flag(name) : given.has(name)) {
        call.texts.push_back({name, given.text(name)});
      }
    }
  };
  take(operation.query, x.query);
  take(operation.fields, x.body);
  return call;
}

Handled serve_operation(const Operation* operation, Exchange* x) {
  const operations::Call call = call_of(*x, *operation);
  CARREL_CO_TRY(operations::Answer answer, co_await operations::run(operation->id, &call));
  if (operation->status == 204) co_return co_await x->response.reply_empty();
  if (operation->gives.contains('/'))
    co_return co_await x->response.reply_text(std::move(answer.text).value(), operation->gives);
  if (operation->list.empty())
    co_return co_await x->response.reply(answer.value, operation->status);
  if (operation->order.empty()) {
    answer.beside[operation->list] = std::move(answer.value);
    co_return co_await x->response.reply(answer.beside);
  }
  const KeyOf key = [operation](const json::object& item) {
    std::string text;
    for (const std::string_view member : split(operation->order, ' '))
      text += text_at(&item, member) + " ";
    return text;
  };
  co_return co_await reply_page(x, operation->list, std::move(answer.value.as_array()), key);
}

}  // namespace

std::vector<Route> operation_routes() {
  std::vector<Route> routes;
  for (const Operation* each : operations::all_operations()) {
    routes.push_back({.method = each->method,
                      .path = each->path,
                      .operation = each->id,
                      .summary = each->summary,
                      .needs = each->needs,
                      .gives_up_files = each->gives_up_files,
                      .query = each->order.empty() ? each->query : kPaging,
                      .fields = each->fields,
                      .statuses = concat(each->status),
                      .gives = each->gives,
                      .handle = std::bind_front(serve_operation, each)});
  }
  return routes;
}

}  // namespace carrel::frontends::http
