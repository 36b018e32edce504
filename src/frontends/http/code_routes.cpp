// Routes for notebook cells and their contexts.
#include "frontends/http/route.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "services/cells/cells.h"
#include "services/cells/interpreter.h"
#include "services/cells/recent_pictures.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

constexpr Parameter kLanguageField{
    "language", Parameter::Type::string, false,
    "`python` (the default), `bash`, `javascript`, `typescript`, or a kernel of the image."};
constexpr auto kCellFields = std::to_array<Parameter>({
    {"code", Parameter::Type::string, true, "The cell's code."},
    kLanguageField,
    {"context", Parameter::Type::string, false,
     "A context's id, in place of `language`. Default: that language's own."},
    {"env", Parameter::Type::string_map, false, "Variables to set for this cell alone."},
    {"timeout_ms", Parameter::Type::integer, false, "Interrupts the cell. Default: no limit.", 1},
});
constexpr auto kContextFields = std::to_array<Parameter>({
    kLanguageField,
    {"cwd", Parameter::Type::string, false,
     "The working directory. Default: where commands start."},
});

Task<> take_cell_output(Exchange* x, json::array* outputs, json::object output) {
  if (!x->wants_events()) {
    outputs->push_back(std::move(output));
    co_return;
  }
  if (!x->response.sends_events()) std::ignore = co_await x->response.begin_events();
  std::ignore = co_await x->response.send_event(text_at(&output, "type"), output);
}

Handled run_cell(Exchange* x) {
  const cells::Cell cell{.code = x->body.text("code"),
                         .context = x->body.text("context"),
                         .settings = {x->body.text("language")},
                         .variables = x->body.pairs("env"),
                         .timeout_ms = x->body.number("timeout_ms", 0)};
  CARREL_CO_TRY(const auto sandbox, co_await x->acquire_sandbox());
  json::array outputs;
  const cells::OutputSink sink = [&](json::object output) {
    return take_cell_output(x, &outputs, std::move(output));
  };
  CARREL_CO_TRY(const cells::CellResult ran,
                co_await x->services().cells.run(sandbox, cell, &x->cancellation, sink));
  const std::vector<Notice> notices = co_await pending_notices(x->inbox(), Audience::user);
  json::object result{{"context", ran.context},
                      {"execution_count", ran.count},
                      {"failed", ran.has_error},
                      {"timed_out", ran.timed_out},
                      {"kernel_lost", ran.lost_kernel},
                      {"duration_ms", ran.duration_ms},
                      {"remarks", array_of(ran.remarks)},
                      {"denials", denials_json(ran.denials)},
                      {"unlisted_denials", ran.denials.unlisted},
                      {"notices", notices_json(notices)}};
  result["outputs"] = std::move(outputs);
  const json::value reply = std::move(result);
  if (!x->wants_events()) co_return co_await x->response.reply(reply);
  if (!x->response.sends_events()) CARREL_CO_CHECK(co_await x->response.begin_events());
  json::object last = reply.get_object();
  last["type"] = "end";
  co_return co_await x->response.send_event("end", last);
}

constexpr auto kPicturesQuery = std::to_array<Parameter>(
    {{"call", Parameter::Type::string, true, "The cell's `call`, from its events."}});

Handled list_pictures(Exchange* x) {
  CARREL_CO_TRY(const auto sandbox, co_await x->conversations().peek(x->who(), x->id()));
  json::object listed;
  json::array& all = listed["pictures"].emplace_array();
  if (const auto recent =
          sandbox ? sandbox->guest()->attachment<cells::RecentPictures>() : nullptr) {
    for (const auto& [call, media_type, base64] : recent->pictures) {
      if (call == x->query.text("call"))
        all.emplace_back(json::object{{"media_type", media_type}, {"data", base64}});
    }
  }
  co_return co_await x->response.reply(listed);
}

Handled create_context(Exchange* x) {
  cells::ContextSettings settings{x->body.text("language")};
  settings.directory = x->body.optional_text("cwd").value_or(settings.directory);
  CARREL_CO_TRY(const auto sandbox, co_await x->acquire_sandbox());
  CARREL_CO_TRY(const auto made,
                co_await x->services().cells.create_context(sandbox, settings, &x->cancellation));
  co_return co_await x->response.reply(cells::context_json(made), 201);
}

Handled list_contexts(Exchange* x) {
  CARREL_CO_TRY(const auto sandbox, co_await x->peek_at_sandbox());
  json::object listed;
  json::array& all = listed["contexts"].emplace_array();
  for (const auto& each :
       sandbox ? cells::list_contexts(*sandbox) : std::vector<cells::ContextView>())
    all.push_back(cells::context_json(each));
  co_return co_await x->response.reply(listed);
}

// A sleeping sandbox has no context, so none is woken.
Task<Result<std::shared_ptr<SandboxHandle>>> sandbox_with_context(Exchange* x) {
  CARREL_CO_TRY(const auto running, co_await x->peek_at_sandbox());
  if (!running) co_return cells::no_such_context(x->path.at("context"));
  co_return co_await x->acquire_sandbox();
}

Handled restart_context(Exchange* x) {
  CARREL_CO_TRY(const auto sandbox, co_await sandbox_with_context(x));
  CARREL_CO_CHECK(co_await x->services().cells.restart_context(sandbox, x->path.at("context"),
                                                               &x->cancellation));
  co_return co_await x->response.reply_empty();
}

template <Result<> (*act)(const SandboxHandle&, const std::string&)>
Handled act_on_context(Exchange* x) {
  CARREL_CO_TRY(const auto sandbox, co_await sandbox_with_context(x));
  CARREL_CO_CHECK(act(*sandbox, x->path.at("context")));
  co_return co_await x->response.reply_empty();
}

Handled put_interpreter(Exchange* x) {
  const ContentJob job{.variables = download_variables(), .cancellation = &x->cancellation};
  json::object installed;
  CARREL_CO_TRY(const std::string digest, co_await cells::install_interpreter(
                                              &x->services().conversation_services, x->who(), job));
  installed["digest"] = digest;
  co_return co_await x->response.reply(installed);
}

}  // namespace

std::vector<Route> code_routes() {
  constexpr std::string_view kContexts = "/v1/conversations/{id}/code/contexts";
  return {
      {.method = "POST",
       .path = "/v1/conversations/{id}/code",
       .operation = "runCode",
       .summary = "Run a notebook cell. With `Accept: text/event-stream`, its outputs come as they "
                  "are made.",
       .needs = Needs::shell,
       .fields = kCellFields,
       .gives = "CellResult",
       .streams = "CellEvent",
       .handle = run_cell},
      {.method = "GET",
       .path = "/v1/conversations/{id}/code/pictures",
       .operation = "listCellPictures",
       .summary = "Get a cell's pictures, in base64. A sandbox keeps its newest 2 MiB of them "
                  "while it runs.",
       .needs = Needs::shell,
       .query = kPicturesQuery,
       .gives = "CellPictureList",
       .handle = list_pictures},
      {.method = "GET",
       .path = kContexts,
       .operation = "listCodeContexts",
       .summary = "List the contexts of a running sandbox.",
       .needs = Needs::shell,
       .gives = "CodeContextList",
       .handle = list_contexts},
      {.method = "POST",
       .path = kContexts,
       .operation = "createCodeContext",
       .summary = "Start a kernel with variables and a directory of its own.",
       .needs = Needs::shell,
       .fields = kContextFields,
       .statuses = "201",
       .gives = "CodeContext",
       .handle = create_context},
      {.method = "DELETE",
       .path = "/v1/conversations/{id}/code/contexts/{context}",
       .operation = "deleteCodeContext",
       .summary = "End a context.",
       .needs = Needs::shell,
       .statuses = "204",
       .handle = act_on_context<cells::remove_context>},
      {.method = "POST",
       .path = "/v1/conversations/{id}/code/contexts/{context}/restart",
       .operation = "restartCodeContext",
       .summary = "Give a context a new kernel, without its variables.",
       .needs = Needs::shell,
       .statuses = "204",
       .handle = restart_context},
      {.method = "POST",
       .path = "/v1/conversations/{id}/code/contexts/{context}/interrupt",
       .operation = "interruptCodeContext",
       .summary = "Interrupt the cell that a context is running.",
       .needs = Needs::shell,
       .statuses = "204",
       .handle = act_on_context<cells::interrupt_context>},
      {.method = "PUT",
       .path = "/v1/interpreter",
       .operation = "installInterpreter",
       .summary = "Download and store the code interpreter's bundle.",
       .needs = Needs::admin,
       .gives = "Interpreter",
       .handle = put_interpreter},
  };
}

}  // namespace carrel::frontends::http
