#pragma once

#include "frontends/http/exchange.h"
#include "ipc/content_job.h"

namespace carrel::frontends::http {

// Passes a request's body to a content job, as its input.
class Upload {
 public:
  // `job` gets its input, and is cancelled if the body is cut short.
  static Result<std::unique_ptr<Upload>> start(Exchange& exchange, ContentJob& job);
  Upload(Exchange& exchange, Fd socket);

  // Call this when the job has ended. Its error comes before the job's own.
  Task<Result<uint64_t>> finish();

 private:
  Task<> send(Exchange* exchange);

  net::Socket stream_;
  Result<uint64_t> sent_;
  SideTask sending_;
};

}  // namespace carrel::frontends::http
