#pragma once

#include "egress/http_client.h"
#include "services/turns/model/model_meter.h"

namespace carrel::turns {

// One request from a harness to its model, and the connection for the response.
struct HarnessRequest {
  Loop& loop;
  HttpClient& http_client;
  net::Socket& connection;
  const net::Head& head;
  std::string body;
  // Null if neither a turn nor an agent's terminal answers for it.
  std::shared_ptr<ModelSupervisor> supervisor;
  // Cancelled when the harness hangs up.
  std::shared_ptr<Cancellation> gone;
};

// Checks the request, adds the real key, and forwards the answer as it arrives. Retries after a
// transient fault if the harness has seen none of the answer. Returns false if the connection
// cannot be reused.
Task<bool> exchange_with_model(HarnessRequest* request);

// Answers in a shape that the clients of all three APIs read as an error.
Task<> refuse_harness(net::Socket* connection, std::string method, Error error, int status);

}  // namespace carrel::turns
