#pragma once

#include "egress/web.h"
#include "services/turns/model/model_meter.h"

namespace carrel::turns {

// One request of a harness to its model, and the way back to that harness.
struct HarnessRequest {
  Loop& loop;
  Web& web;
  Channel& connection;
  const net::Head& head;
  std::string body;
  // Null if no turn is under way.
  std::shared_ptr<ModelMeter> meter;
  // Cancelled when the harness hangs up.
  std::shared_ptr<Cancellation> gone;
};

// Checks the request, adds the real key, and passes the answer on as it arrives. After a passing
// fault of which the harness has seen nothing, it asks again. False if the connection can serve no
// other request.
Task<bool> exchange_with_model(HarnessRequest* request);

// A whole HTTP response, in a shape that the clients of all three APIs read as an error.
std::string gateway_refusal(const Error& error, int status);

}  // namespace carrel::turns
