// An E2B snapshot outlasts its sandbox, so it is a conversation of its own, which is never woken.
#include "frontends/e2b/paging.h"
#include "frontends/e2b/templates.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {
namespace {

constexpr std::array kSnapshotFields{Parameter{"name"},
                                     Parameter{"memory", Parameter::Type::boolean}};
constexpr std::array kSnapshotQuery{Parameter{"sandboxID"}, Parameter{"name"}, kLimit, kNextToken};

json::object snapshot_shown(const Booked& snapshot) {
  json::array names;
  if (!snapshot.booking->template_name.empty()) names.emplace_back(snapshot_id(snapshot));
  return {{"snapshotID", snapshot_id(snapshot)}, {"names", std::move(names)}};
}

Result<std::string> new_snapshot_name(const Request& r) {
  if (r.body.text("name").empty()) return "";
  std::string name = snapshot_name(*r.who(), r.body.text("name"));
  const size_t colon = name.find(':');
  if (is_plain_name(name.substr(0, colon)) && is_plain_name(name.substr(colon + 1)) &&
      !name.starts_with("base:"))
    return name;
  return fail(Code::invalid_request,
              concat(quote(r.body.text("name")), " cannot be a snapshot's name"),
              concat("write NAME or NAME:TAG, other than `base`; for each, ", kPlainNameRule));
}

Handled create_snapshot(Request* r) {
  if (r->body.flag("memory"))
    co_return not_offered("snapshots of memory",
                          "use mode: 'filesystem', and start the processes again in the copy");
  CARREL_CO_TRY(std::string name, new_snapshot_name(*r));
  CARREL_CO_TRY(const Booked source, co_await r->sandboxes.examine(r->who(), r->id));
  CARREL_CO_CHECK(r->check_no_loss(*source.booking));
  CARREL_CO_TRY(const Booked made,
                co_await r->sandboxes.snapshot(r->who(), r->id, std::move(name)));
  co_return co_await r->exchange.response.reply(snapshot_shown(made), 201);
}

Handled list_snapshots(Request* r) {
  const std::string source = r->query.text("sandboxID");
  const std::string name = r->query.text("name");
  const std::string whole = snapshot_name(*r->who(), name);
  // Without a tag, a name stands for all its tags.
  const auto has_name = [&](const std::string& own) {
    return name.contains(':') ? own == whole
                              : own.starts_with(whole.substr(0, whole.find(':') + 1));
  };
  std::vector<Booked> found = r->sandboxes.list(*r->who(), true);
  std::erase_if(found, [&](const Booked& each) {
    return !each.booking->build_id.empty() || (!source.empty() && each.booking->source != source) ||
           (!name.empty() && !has_name(each.booking->template_name) &&
            !has_name(each.key.id + ":default"));
  });
  CARREL_CO_TRY(found, page_of(*r, std::move(found)));
  json::array list;
  for (const Booked& each : found) list.emplace_back(snapshot_shown(each));
  co_return co_await r->exchange.response.reply(list);
}

}  // namespace

std::vector<Route> snapshot_routes() {
  return {
      {.method = "POST",
       .path = "/sandboxes/{id}/snapshots",
       .operation = "e2bCreateSnapshot",
       .fields = kSnapshotFields,
       .handle = create_snapshot},
      {.method = "GET",
       .path = "/snapshots",
       .operation = "e2bListSnapshots",
       .query = kSnapshotQuery,
       .handle = list_snapshots},
  };
}

}  // namespace carrel::frontends::e2b
