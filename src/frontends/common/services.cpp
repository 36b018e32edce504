#include "frontends/common/services.h"
#include "frontends/common/bundle_calls.h"

namespace carrel::frontends {

Task<Result<json::object>> collect_garbage(const Services* services, const Authority* who) {
  CARREL_CO_CHECK(require_admin(*who, "collect garbage"));
  co_await services->conversation_services.deps.database.make_room();
  CARREL_CO_CHECK(co_await services->conversation_services.setups.drop_all());
  CARREL_CO_CHECK(co_await services->builds.drop_caches());
  CARREL_CO_TRY(const Collected content, co_await services->images.collect());
  CARREL_CO_TRY(const size_t tokens, co_await services->tokens.collect());
  CARREL_CO_TRY(const size_t bundles, co_await collect_bundles(services, who));
  CARREL_CO_CHECK(co_await services->replicator.collect());
  co_await services->conversation_services.deps.database.shrink();
  json::object report;
  report["images"] = content.images;
  report["layers"] = content.layers;
  report["bundles"] = bundles;
  report["bytes"] = content.bytes;
  report["tokens"] = tokens;
  report["layers_spared"] = content.layers_spared;
  co_return report;
}

Task<Result<>> remove_anywhere(const Services* services, Who who, std::string id, bool force) {
  const Result<> removed = co_await services->conversations.remove(who, id, force);
  if (!is_elsewhere(removed)) co_return removed;
  const std::string target = concat("/v1/conversations/", net::percent_encode(id),
                                    "?tenant=", who->scope.tenant, force ? "&force=true" : "");
  CARREL_CO_CHECK(
      co_await services->membership.peers().ask(removed.error().message, *who, "DELETE", target));
  co_return Result<>();
}

}  // namespace carrel::frontends
