#pragma once

#include "lib/net/http.h"
#include "services/turns/gate.h"
#include "services/turns/model/model_api.h"

// Decides which of a harness's requests may reach the model. Nothing here does I/O.
namespace carrel::turns {

bool has_placeholder(const net::Head& head, std::string_view placeholder);

// Fails unless the request has the harness's placeholder key, and a route that the gateway serves.
Result<RequestKind> check_model_route(const net::Head& head, ModelApi api,
                                      std::string_view placeholder);

struct CheckedBody {
  // The body without the tools that the vendor would run, or why the request is refused.
  Result<json::value> parsed;
  // A request that is passed on can have denials too.
  std::vector<Denial> denials;
};
CheckedBody check_model_body(const net::Head& head, RequestKind kind, std::string_view body,
                             const ModelAccess& model);

}  // namespace carrel::turns
