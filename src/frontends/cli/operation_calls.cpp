#include "frontends/cli/report.h"
#include "frontends/operations/handler.h"

namespace carrel::frontends {

Reply serve(Caller* caller, wire::OperationCall call) {
  const operations::Call made{.services = *caller->services,
                              .who = caller->who,
                              .texts = std::move(call.texts),
                              .is_from_cli = true};
  CARREL_CO_TRY(const operations::Answer answer, co_await operations::run(call.id, &made));
  Reply reply = report(caller, answer.value, answer.table, {.remarks = answer.remarks});
  co_return co_await std::move(reply);
}

}  // namespace carrel::frontends
