#include "frontends/cli/report.h"
#include "frontends/operations/handler.h"

namespace carrel::frontends {

Reply serve(Caller* caller, wire::OperationCall call) {
  using Output = operations::Call::Output;
  const operations::Call made{.services = *caller->services,
                              .who = caller->who,
                              .texts = std::move(call.texts),
                              .is_from_cli = true,
                              .output = caller->json              ? Output::json
                                        : call.prints_to_terminal ? Output::terminal
                                                                  : Output::text};
  CARREL_CO_TRY(const operations::Answer answer, co_await operations::run(call.id, &made));
  if (answer.text && !caller->json) {
    co_await caller->client->write(wire::Stream::out, *answer.text);
    co_return wire::Finish{.remarks = answer.remarks};
  }
  Reply reply = report(caller, answer.value, answer.table, {.remarks = answer.remarks});
  co_return co_await std::move(reply);
}

}  // namespace carrel::frontends
