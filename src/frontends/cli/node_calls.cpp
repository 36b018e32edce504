#include "frontends/cli/calls.h"
#include "frontends/cli/report.h"
#include "services/views/views.h"

namespace carrel::frontends {

Reply serve(Caller* caller, wire::ListNodesCall /*call*/) {
  CARREL_CO_CHECK(require_admin(*caller->who, "list the nodes"));
  CARREL_CO_TRY(const std::vector<Node> nodes, co_await caller->services->membership.nodes());
  const json::array list = each_json(nodes, node_json);
  Reply reply = report(
      caller, list,
      columns_of(list, {"name", "state", "sandboxes", "capacity", "version", "address", "id"}));
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::DrainCall call) {
  CARREL_CO_TRY(const Node node,
                co_await caller->services->membership.drain(caller->who, call.node));
  wire::Finish finish;
  finish.remarks.emplace_back("`carrel nodes` shows it as stopped when that is done");
  if (!caller->services->replicator.has_bucket())
    finish.remarks.emplace_back(
        "warning: the cluster has no bucket, so conversations with files will wait for that node");
  Reply reply =
      report(caller, node_json(node), Table(1, std::vector(1, "draining " + node.name)), finish);
  co_return co_await std::move(reply);
}

}  // namespace carrel::frontends
