#pragma once

#include "frontends/http/exchange.h"
#include "ipc/content_job.h"

namespace carrel::frontends::http {

// Passes a request's body to a content job, as its input.
class Upload {
 public:
  // Sets the input of `job`. The job is cancelled if the body is cut short.
  static Result<std::unique_ptr<Upload>> start(Exchange& exchange, ContentJob& job);
  Upload(Exchange& exchange, Fd socket);

  // Call this after the job has ended. An error from here takes precedence over the job's own.
  Task<Result<uint64_t>> finish();

 private:
  Task<> send(Exchange* exchange);

  net::Socket stream_;
  Result<uint64_t> sent_;
  SideTask sending_;
};

}  // namespace carrel::frontends::http
