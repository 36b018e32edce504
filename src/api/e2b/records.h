#pragma once

#include <functional>
#include "api/e2b/request.h"
#include "wire/file_records.h"

namespace carrel::api::e2b {

// Makes a call in the request's sandbox, and passes on each record that it sends.
template <class Record>
Task<Result<>> for_each_record(Request* r, wire::GuestCall request,
                               std::function<Result<>(Record&)> take) {
  const auto call = r->exchange.cancellation.track(r->sandbox->call(request));
  wire::RecordReader<Record> reader;
  for (;;) {
    CARREL_CO_TRY(const wire::Frame frame, co_await call->next());
    if (frame.kind == wire::Kind::result)
      co_return check_file_call(wire::decode<Exit>(frame.payload));
    if (frame.kind != wire::Kind::data) continue;
    CARREL_CO_TRY(std::vector<Record> records, reader.feed(frame.payload));
    for (Record& each : records) CARREL_CO_CHECK(take(each));
  }
}

template <class Record>
Task<Result<Record>> only_record(Request* r, wire::GuestCall request) {
  std::optional<Record> found;
  const std::function<Result<>(Record&)> keep = [&found](Record& record) {
    found = std::move(record);
    return Result<>();
  };
  CARREL_CO_CHECK(co_await for_each_record(r, std::move(request), keep));
  if (found) co_return std::move(*found);
  co_return fail(Code::protocol_error, "the sandbox gave no answer", "try again");
}

}  // namespace carrel::api::e2b
