#pragma once

#include <functional>
#include "frontends/e2b/request.h"
#include "protocol/file_records.h"
#include "sandbox/records.h"

namespace carrel::frontends::e2b {

// These two are for the request's sandbox.
template <class Record>
Task<Result<>> for_each_record(Request* r, wire::GuestCall request,
                               std::function<Result<>(Record&)> take) {
  return read_records(r->exchange.cancellation.track(r->sandbox->call(request)), std::move(take));
}

template <class Record>
Task<Result<Record>> only_record(Request* r, wire::GuestCall request) {
  return read_only_record<Record>(r->exchange.cancellation.track(r->sandbox->call(request)));
}

}  // namespace carrel::frontends::e2b
