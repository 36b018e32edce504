#include "frontends/http/upload.h"

namespace carrel::frontends::http {

Result<std::unique_ptr<Upload>> Upload::start(Exchange& exchange, ContentJob& job) {
  CARREL_TRY(SocketPair pair, make_bulk_socket_pair());
  job.input = std::make_shared<Fd>(std::move(pair.theirs));
  job.cancellation = &exchange.cancellation;
  return std::make_unique<Upload>(exchange, std::move(pair.ours));
}

Upload::Upload(Exchange& exchange, Fd socket)
    : stream_(exchange.services().loop, std::move(socket)),
      sending_(exchange.services().loop, send(&exchange)) {}

Task<> Upload::send(Exchange* exchange) {
  const RequestReader::Framing plain;
  sent_ = co_await exchange->request.pass_body_to(&stream_, plain);
  if (sent_) stream_.end_output();
  // If the job closed its end, the job's own error is the one to report.
  if (!sent_ && stream_.peer_has_closed()) sent_ = 0;
  if (!sent_) exchange->cancellation.cancel();
}

Task<Result<uint64_t>> Upload::finish() {
  stream_.close();
  co_await sending_.join();
  co_return sent_;
}

}  // namespace carrel::frontends::http
