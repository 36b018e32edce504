#pragma once

#include "protocol/file_records.h"
#include "sandbox/sandbox_handle.h"

namespace carrel {

// Passes on each record that a call in a sandbox sends.
template <class Record>
Task<Result<>> read_records(std::shared_ptr<Channel> call, std::function<Result<>(Record&)> take) {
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
Task<Result<Record>> read_only_record(std::shared_ptr<Channel> call) {
  std::optional<Record> found;
  const std::function<Result<>(Record&)> keep = [&found](Record& record) {
    found = std::move(record);
    return Result<>();
  };
  CARREL_CO_CHECK(co_await read_records(std::move(call), keep));
  if (found) co_return std::move(*found);
  co_return fail(Code::protocol_error, "the sandbox gave no answer", "try again");
}

}  // namespace carrel
