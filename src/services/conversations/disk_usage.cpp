#include "services/conversations/disk_usage.h"

#include "lib/base/text.h"
#include "model/conversation/nodes.h"
#include "model/plan/layout.h"

namespace carrel {
namespace {

uint64_t take_size(std::map<std::string, uint64_t>& sizes, const std::string& path) {
  const auto found = sizes.extract(path);
  return found ? found.mapped() : 0;
}

std::string path_of_disk(const std::string& disk) { return concat(layout::kDisks, "/", disk); }

}  // namespace

Task<Result<DiskUsage::Sizes>> DiskUsage::folder_sizes() {
  const std::vector<std::string> everything;
  CARREL_CO_TRY(const std::vector<wire::FolderSize> all, co_await deps_.disks.measure(everything));
  Sizes sizes;
  for (const wire::FolderSize& each : all) sizes[each.path] = each.bytes;
  co_return sizes;
}

Task<Result<std::vector<DiskUsage::Item>>> DiskUsage::measure(Who who) {
  const Conversations::Listing everyone{.in_all_tenants = true};
  CARREL_CO_TRY(const auto views, co_await conversations_.list(who, everyone));
  CARREL_CO_TRY(Sizes sizes, co_await folder_sizes());
  db::ConversationQueries queries(deps_.database);
  std::vector<Item> items;
  for (const ConversationView& view : views) {
    const Conversation& row = view.stored;
    items.push_back(
        {"files", row.key(), take_size(sizes, path_of_disk(row.disk)), row.last_active_ms});
    CARREL_CO_TRY(const auto snapshots, co_await queries.list_snapshots(row.key()));
    Item& copies = items.emplace_back("snapshots", row.key(), 0, row.last_active_ms);
    for (const Snapshot& each : snapshots)
      copies.bytes += take_size(sizes, path_of_disk(each.disk));
  }
  items.push_back({"shared", {}, take_size(sizes, std::string(layout::kSealed))});
  items.push_back({"images", {}, take_size(sizes, std::string(layout::kLayers))});
  items.push_back({"bundles", {}, take_size(sizes, std::string(layout::kBundles))});
  Item other{"other"};
  Item replaced{"replaced"};
  for (const auto& [path, bytes] : sizes)
    (path.contains(wire::kBeforeRestore) ? replaced : other).bytes += bytes;
  items.insert(items.end(), {other, replaced});
  std::erase_if(items, [](const Item& each) { return each.bytes == 0; });
  std::ranges::stable_sort(items, std::greater(), &Item::bytes);
  co_return items;
}

Task<Result<std::vector<DiskUsage::Item>>> DiskUsage::prune(Who who, std::chrono::milliseconds idle,
                                                            bool is_trial) {
  const Conversations::Listing everyone{.in_all_tenants = true};
  CARREL_CO_TRY(auto views, co_await conversations_.list(who, everyone));
  std::erase_if(views,
                [&](const ConversationView& each) { return !reaper_.is_idle_for(each, idle); });
  std::vector<Item> items;
  if (views.empty()) co_return items;
  CARREL_CO_TRY(Sizes sizes, co_await folder_sizes());
  for (const ConversationView& view : views) {
    const Conversation& row = view.stored;
    const Result<> pruned = co_await reaper_.prune(who, row.key(), idle, is_trial);
    items.push_back({"files", row.key(), take_size(sizes, path_of_disk(row.disk)),
                     row.last_active_ms,
                     pruned                 ? ""
                     : is_elsewhere(pruned) ? "another node has it"
                                            : pruned.error().message});
  }
  co_return items;
}

}  // namespace carrel
