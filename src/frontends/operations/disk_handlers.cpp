#include "frontends/operations/handler.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::operations {
namespace {

json::object disk_item_json(const DiskUsage::Item& item) {
  const auto if_owned = [&](const std::string& text) {
    return item.key.id.empty() ? json::value() : json::value(text);
  };
  return {{"kind", item.kind},
          {"tenant", if_owned(item.key.tenant)},
          {"conversation", if_owned(item.key.id)},
          {"bytes", item.bytes},
          {"last_active", if_owned(format_time(item.last_active_ms))}};
}

Answer disk_listing(const std::vector<DiskUsage::Item>& items) {
  json::array rows = each_json(items, disk_item_json);
  for (size_t i = 0; i < items.size(); ++i)
    rows[i].as_object()["size"] = approximate_size(items[i].bytes);
  Answer answer =
      listing(std::move(rows), {"size", "kind", "tenant", "conversation", "last_active"});
  answer.value = each_json(items, disk_item_json);
  return answer;
}

Answered get_disk_usage(const Call* call) {
  CARREL_CO_TRY(const auto items, co_await call->services.disk_usage.measure(call->who));
  co_return disk_listing(items);
}

Answered prune(const Call* call) {
  CARREL_CO_TRY(const auto idle, parse_idle_time(call->text("idle")));
  const bool deletes = call->flag("yes");
  CARREL_CO_TRY(auto items, co_await call->services.disk_usage.prune(call->who, idle, !deletes));
  json::array kept;
  std::vector<std::string> remarks;
  for (const DiskUsage::Item& each : items) {
    if (each.kept_because.empty()) continue;
    json::object row = disk_item_json(each);
    row["reason"] = to_utf8(each.kept_because);
    kept.emplace_back(std::move(row));
    remarks.push_back(concat("kept ", quote(each.key.id), ": ", each.kept_because));
  }
  std::erase_if(items, [](const DiskUsage::Item& each) { return !each.kept_because.empty(); });
  remarks.emplace_back(items.empty() ? "there is nothing to prune"
                       : deletes
                           ? "these conversations' files were deleted"
                           : "nothing was deleted; add --yes to delete these conversations' files");
  Answer answer = disk_listing(items);
  answer.value = json::object{{"deleted", deletes}, {"pruned", answer.value}, {"kept", kept}};
  answer.remarks = std::move(remarks);
  co_return answer;
}

}  // namespace

Handlers disk_handlers() { return {{"getDiskUsage", get_disk_usage}, {"prune", prune}}; }

}  // namespace carrel::operations
