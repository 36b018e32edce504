#include "frontends/common/all_approvals.h"

#include "services/views/views.h"

namespace carrel::frontends {

namespace {

Task<Result<std::vector<Node>>> nodes_to_ask(ApprovalAsker asker) {
  if (asker.is_node) co_return std::vector<Node>();
  co_return co_await asker.services->membership.others();
}

}  // namespace

Task<Result<json::array>> list_approvals_everywhere(ApprovalAsker asker) {
  json::array all = each_json(asker.services->approvals.list(*asker.who), approval_json);
  CARREL_CO_TRY(const std::vector<Node> nodes, co_await nodes_to_ask(asker));
  for (const Node& node : nodes) {
    for (std::string cursor;;) {
      const auto page = co_await asker.services->membership.peers().ask(
          node.address, *asker.who, "GET", "/v1/approvals?limit=1000&cursor=" + cursor);
      // A draining node has already denied all of its requests.
      if (!page && node.state == Node::State::draining) break;
      if (!page)
        co_return node_unavailable(concat("the requests on the node ", quote(node.name),
                                          " are unknown: ", page.error().message),
                                   "try again");
      if (const json::array* items = array_at(page->if_object(), "approvals"))
        all.insert(all.end(), items->begin(), items->end());
      cursor = text_at(page->if_object(), "next_cursor");
      if (cursor.empty()) break;
    }
  }
  std::ranges::stable_sort(
      all, {}, [](const json::value& each) { return text_at(each.if_object(), "created"); });
  co_return all;
}

Task<Result<json::object>> settle_approval_anywhere(ApprovalAsker asker, std::string id,
                                                    std::optional<bool> approve) {
  Approvals& approvals = asker.services->approvals;
  const auto here = approvals.find(*asker.who, id);
  if (here && !approve) co_return approval_json(**here);
  Result<Approval> decided = std::unexpected(here ? Error() : here.error());
  if (approve) decided = co_await approvals.decide(asker.who, id, *approve);
  if (decided) co_return approval_json(*decided);
  Error error = decided.error();
  if (error.code != Code::not_found) co_return std::unexpected(error);
  CARREL_CO_TRY(const std::vector<Node> nodes, co_await nodes_to_ask(asker));
  const std::string target = concat("/v1/approvals/", net::percent_encode(id),
                                    !approve   ? ""
                                    : *approve ? "/approve"
                                               : "/deny");
  for (const Node& node : nodes) {
    const auto answer = co_await asker.services->membership.peers().ask(
        node.address, *asker.who, approve ? "POST" : "GET", target);
    if (answer && answer->is_object()) co_return answer->get_object();
    if (!answer && answer.error().code != Code::not_found) error = answer.error();
  }
  co_return std::unexpected(error);
}

}  // namespace carrel::frontends
