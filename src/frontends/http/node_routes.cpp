#include "frontends/http/route.h"
#include "lib/base/files.h"
#include "services/views/views.h"

namespace carrel::frontends::http {

// Routes about the nodes of a cluster, and between them.
namespace {

Handled readiness(Exchange* x) {
  cluster::Membership& membership = x->services().membership;
  if (!membership.self().takes_work())
    co_return node_unavailable("this node is draining", "use another");
  CARREL_CO_CHECK(membership.check_lease());
  // Anyone may ask, so the cause, which names the host's paths, stays with `doctor`.
  if (const Result<> ready = x->services().runtime.check_ready(); !ready)
    co_return fail(Code::provider_unavailable,
                   is_out_of_space(ready.error()) ? "no sandbox can start: the disk is full"
                                                  : "no sandbox can start",
                   "`carrel doctor` gives the cause, and `carrel df` shows what takes the room");
  co_return co_await x->response.reply_text("{\"status\":\"ok\"}\n", kJsonType);
}

Handled send_tree(Exchange* x) {
  if (x->origin != Origin::node)
    co_return fail(Code::forbidden, "this route is for other nodes",
                   "use the routes of bundles and images");
  CARREL_CO_TRY(const cluster::Archive archive,
                co_await x->services().replicator.pack(x->path.at("kind"), x->path.at("name")));
  x->response.add_header(std::string(cluster::kTreeDigestHeader), archive.digest);
  std::string buffer(size_t{1} << 20U, '\0');
  for (size_t count = 1; count > 0;) {
    const auto job = [&] { return read_some(archive.file->get(), buffer.data(), buffer.size()); };
    CARREL_CO_TRY(count, co_await x->shared().parser.run(job));
    CARREL_CO_CHECK(co_await x->response.send_piece(
        kBytesType, std::string_view(buffer).substr(0, count), count == 0));
  }
  co_return Result<>();
}

}  // namespace

std::vector<Route> node_routes() {
  return {
      {.method = "GET",
       .path = "/readyz",
       .operation = "readiness",
       .summary = "Say whether this node should get requests: it can start a sandbox, has its "
                  "lease, and is not draining.",
       .needs = Needs::nothing,
       .gives = "Health",
       .handle = readiness},
      {.method = "GET",
       .path = "/v1/trees/{kind}/{name}",
       .operation = "getTree",
       .summary = "A layer or a bundle, for another node alone. It is not a public format.",
       .needs = Needs::admin,
       .gives = kBytesType,
       .handle = send_tree},
  };
}

}  // namespace carrel::frontends::http
