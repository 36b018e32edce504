#include "frontends/operations/handler.h"

#include "lib/base/text.h"

namespace carrel::operations {

Answer shown(json::object value, Table table) { return {std::move(value), std::move(table)}; }

Answer listing(json::array items, std::initializer_list<std::string_view> columns) {
  Answer answer{.table = frontends::columns_of(items, columns)};
  answer.value = std::move(items);
  return answer;
}

Answer removal(const std::string& name, std::vector<std::string> remarks) {
  Answer answer{.remarks = std::move(remarks)};
  answer.value.emplace_object()["removed"].emplace_array().emplace_back(name);
  return answer;
}

const Handlers& all_handlers() {
  static const Handlers handlers = [] {
    Handlers all;
    for (const auto group : {conversation_handlers, review_handlers, boundary_handlers,
                             content_handlers, disk_handlers, server_handlers})
      all.merge(group());
    return all;
  }();
  return handlers;
}

Answered run(std::string_view id, const Call* call) {
  const auto found = all_handlers().find(id);
  if (found != all_handlers().end()) co_return co_await found->second(call);
  co_return fail(Code::version_mismatch, concat("this daemon has no operation ", quote(id)),
                 "install all of Carrel's programs from one release, then run `carrel stop`");
}

}  // namespace carrel::operations
