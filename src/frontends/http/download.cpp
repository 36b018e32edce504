#include "frontends/http/download.h"

#include "protocol/codec.h"

namespace carrel::frontends::http {

Handled reply_with_file(Exchange* x, const Transfer* transfer) {
  net::Socket* stream = transfer->stream().get();
  const bool opened = co_await stream->fill_to(sizeof(uint64_t));
  if (!opened) co_return co_await transfer->failure();
  CARREL_CO_TRY(const uint64_t size,
                wire::decode<uint64_t>(stream->unread().substr(0, sizeof(uint64_t))));
  stream->consume(sizeof size);
  CARREL_CO_CHECK(co_await x->response.reply_from(stream, size));
  if (x->head().method != "HEAD") std::ignore = co_await transfer->outcome();
  co_return Result<>();
}

}  // namespace carrel::frontends::http
