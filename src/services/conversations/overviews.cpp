#include "services/conversations/overviews.h"

#include <numeric>

#include "lib/base/files.h"
#include "sandbox/live_changes.h"

namespace carrel {
namespace {

constexpr size_t kMostLookedInto = 100;
constexpr auto kTimeToListPorts = std::chrono::seconds(1);

Task<std::optional<std::vector<uint16_t>>> ports_of(std::shared_ptr<LiveSandbox> guest) {
  const wire::GuestCall request = wire::ListPorts{};
  const std::shared_ptr<Channel> call = guest->link().open(wire::encode(request));
  const Timer deadline(guest->loop(), kTimeToListPorts, [call] { call->close(); });
  const Result<std::string> reply = co_await call->reply();
  const auto ports = wire::decode<std::vector<uint16_t>>(reply.value_or(""));
  co_return ports ? std::optional(*ports) : std::nullopt;
}

}  // namespace

Task<> Overviews::look_into(Who who, const ConversationView* view, Listed* listed) {
  const ConversationKey key = view->stored.key();
  listed->last_prompt = (co_await queries_.last_prompt(key)).value_or(std::nullopt);
  const std::optional<Conversation> row =
      (co_await queries_.find_conversation(key)).value_or(std::nullopt);
  if (!row) co_return;
  const Boundary boundary = (co_await resolver_.boundary_of(&*row)).value_or(Boundary());
  const auto writable = std::ranges::find_if(boundary.mounts, &HostMount::is_writable);
  const HostMount* main = project_among(boundary.mounts);
  if (main == nullptr && writable != boundary.mounts.end()) main = &*writable;
  if (main != nullptr && who->scope.admin) listed->folder = main->source;
  if (main == nullptr || row->disk.empty() || view->stored.node != deps_.placement.node_name())
    co_return;
  const wire::ChangesCall call = changes_call(wire::ChangesCall::Action::list, boundary);
  const Result<wire::ChangeReport> report = co_await deps_.disks.on_changes(row->disk, call);
  if (!report) co_return;
  listed->changes = report->has_unapplied_files ? summarize(report->changes, 0).total() : 0;
  listed->has_commits = report->has_unapplied_commits;
  listed->has_other_work = report->has_other_work;
}

Task<std::vector<Overviews::Listed>> Overviews::list(Who who,
                                                     const std::vector<ConversationView>* views) {
  std::vector<Listed> all(views->size());
  std::vector<size_t> recent(require_shell(*who) ? views->size() : 0);
  std::iota(recent.begin(), recent.end(), 0);
  std::ranges::stable_sort(recent, std::greater(),
                           [&](size_t i) { return (*views)[i].stored.last_active_ms; });
  recent.resize(std::min(recent.size(), kMostLookedInto));
  deps_.event_log.flush();
  std::map<std::string, Listed*> by_disk;
  for (const size_t i : recent) {
    co_await look_into(who, &(*views)[i], &all[i]);
    const Conversation& row = (*views)[i].stored;
    if (row.disk.empty()) all[i].bytes = 0;
    // The name of a disk on another machine has a colon.
    if (!row.disk.empty() && !row.disk.contains(':') && row.node == deps_.placement.node_name())
      by_disk[row.disk] = &all[i];
  }
  if (by_disk.empty()) co_return all;
  std::vector<std::string> disks;
  disks.reserve(by_disk.size());
  for (const auto& [disk, listed] : by_disk) disks.push_back(disk);
  const auto sizes = co_await deps_.disks.measure(disks);
  for (const wire::FolderSize& each : sizes.value_or(std::vector<wire::FolderSize>()))
    by_disk.at(name_of(each.path))->bytes = each.bytes;
  co_return all;
}

Task<std::optional<ProjectSummary>> Overviews::project_of(const Conversation* row) {
  if (std::ranges::count(row->additions, Addition::Kind::project, &Addition::kind) == 0)
    co_return std::nullopt;
  const Result<ChosenEnvironment> chosen = co_await resolver_.environment_of(row);
  if (!chosen) co_return std::nullopt;
  const ToolSettings& tools = *chosen->environment->tools;
  if (const ConversationEntry* entry = registry_.find_entry(row->key());
      entry != nullptr && entry->is_alive())
    co_return summarize_project(entry->sandbox()->enforcer().in_force(), tools, row->additions);
  Boundary boundary = widened(chosen->environment->boundary, row->additions).value_or(Boundary());
  const auto sources = co_await deps_.runtime.locate(&boundary, false);
  for (size_t i = 0; sources && i < sources->size(); ++i)
    boundary.mounts[i] = located(boundary.mounts[i], (*sources)[i]);
  co_return summarize_project(boundary, tools, row->additions);
}

Task<Overviews::Shown> Overviews::show(Who who, const Conversation* row) {
  Shown shown;
  if (!require_shell(*who)) co_return shown;
  for (const Addition& each : row->additions) {
    if (each.is_approval() || each.kind == Addition::Kind::host)
      shown.allowed.push_back(each.target);
  }
  if (who->scope.admin) shown.project = co_await project_of(row);
  shown.ports.emplace();
  if (const ConversationEntry* entry = registry_.find_entry(row->key());
      entry != nullptr && entry->is_alive()) {
    const std::shared_ptr<LiveSandbox> guest = entry->sandbox();
    const auto newest = deps_.environments.newest(row->environment);
    shown.has_old_mounts = newest && !guest->enforcer().began_with(newest->boundary.mounts);
    shown.ports = co_await ports_of(guest);
  }
  co_return shown;
}

}  // namespace carrel
