#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "sandbox/file_calls.h"
#include "sandbox/script.h"
#include "services/tools/tool.h"
#include "services/views/views.h"

namespace carrel::tools {
namespace {

constexpr uint64_t kDefaultTimeoutMs = 120'000;
// Keeps a command with endless output from filling the disk through the overflow file.
constexpr uint64_t kLargestOverflowFile = 256ULL << 20U;

constexpr auto kParameters = std::to_array<Parameter>({
    {"command", Parameter::Type::string, true, "The command line or script for bash to run."},
    {"timeout_ms", Parameter::Type::integer, false,
     "Milliseconds after which the command, and all that it started, is ended. Default 120000, or "
     "none for a job.",
     1},
    {"background", Parameter::Type::boolean, false,
     "Return at once with a `job`, for job_output and job_stop. For servers, watchers and long "
     "builds."},
});

std::string describe_bash(const SandboxFacts& facts) {
  return concat(
      "Runs a command with ", facts.image->shell(),
      " in a Linux sandbox, which is not the user's machine. The working "
      "directory starts at ",
      printable(facts.directory),
      " and carries over between calls; variables and functions do "
      "not. There is no standard input or terminal. The call returns when the shell exits, and a "
      "process started with & runs on. Long output keeps its head and tail, and the result names a "
      "file with the rest. ",
      describe_lifetime(facts), " ", describe_boundary(facts));
}

// Copies a stream that has outgrown the result into a file in the sandbox.
class Overflow {
 public:
  explicit Overflow(std::string_view stream) : stream_(stream) {}

  // Call this before the bytes are added to `shown`.
  Task<> take(SandboxHandle* sandbox, Cancellation* cancellation, const ClippedOutput* shown,
              std::string_view bytes) {
    if (!shown->would_truncate(bytes.size())) co_return;
    if (!file_) {
      path_ = concat("/tmp/carrel-", random_id().substr(0, 8), ".", stream_);
      file_ = cancellation->track(sandbox->call(wire::StreamToFile{path_}));
      co_await write(shown->whole());
    }
    co_await write(bytes);
  }

  // If the stream overflowed, adds a remark that names the file with the full output.
  Task<> finish(uint64_t total, std::vector<std::string>* remarks) {
    if (!file_) co_return;
    file_->send(wire::Kind::eof, wire::Stream::in);
    const Result<Exit> exit = co_await follow(file_, nullptr);
    const Result<> saved = check_file_call(exit);
    std::string remark =
        concat(stream_, " had ", total, " bytes, so only its head and tail are shown. ");
    if (!saved) {
      remark += concat("The rest could not be saved: ", saved.error().message);
    } else if (written_ < total) {
      remark += concat("Its first ", format_size(written_), " are in ", path_);
    } else {
      remark += concat("All of it is in ", path_);
    }
    remarks->push_back(std::move(remark));
  }

 private:
  Task<> write(std::string_view bytes) {
    bytes = bytes.substr(0, kLargestOverflowFile - written_);
    written_ += bytes.size();
    co_await file_->write(wire::Stream::in, bytes);
  }

  std::string_view stream_;
  std::string path_;
  std::shared_ptr<Channel> file_;
  uint64_t written_ = 0;
};

struct Capture {
  Task<> take(const wire::Frame* frame) {
    ClippedOutput& shown = output.of(frame->stream);
    Overflow& overflow = frame->stream == wire::Stream::err ? err : out;
    co_await overflow.take(sandbox, &state->cancellation, &shown, frame->payload);
    shown.append(frame->payload);
    state->output_bytes += frame->payload.size();
  }

  SandboxHandle* sandbox;
  CallState* state;
  CommandOutput output{kModelOutput};
  Overflow out{"stdout"};
  Overflow err{"stderr"};
};

std::string output_text(const json::object& result) {
  std::string text(result.at("stdout").as_string());
  const std::string_view errors = result.at("stderr").as_string();
  if (errors.empty()) return text;
  return concat(text, text.empty() || text.ends_with('\n') ? "" : "\n", "[stderr]\n", errors);
}

ToolResult result_of(const Exit& exit, const Command& command, const Capture& capture,
                     ToolSession& tool_session) {
  ToolResult result;
  result.is_error = exit_code(exit) != 0;
  result.remarks = exit_remarks(exit, command, capture.sandbox->limits());
  json::object structured = result_json(exit, capture.output, capture.sandbox->generation());
  result.text = output_text(structured);
  if (result.is_error || result.text.empty()) {
    result.remarks.insert(result.remarks.begin(), concat("exit status ", exit_code(exit)));
  }
  if (exit.directory.empty()) {
    result.remarks.push_back(
        concat("the shell did not say where it ended, so the next call starts in ",
               quote(tool_session.directory())));
  } else if (exit.directory != command.directory) {
    // Update the directory only on a change, or a slow call would undo the cd of a concurrent call.
    tool_session.move_to(exit.directory);
  }
  structured["cwd"] = to_utf8(tool_session.directory());
  result.structured = std::move(structured);
  return result;
}

Task<Result<ToolResult>> start_job(ToolCall* call, std::shared_ptr<SandboxHandle> sandbox,
                                   Command command) {
  command.timeout_ms = call->arguments.number("timeout_ms", 0);
  command.report_directory = false;
  CARREL_CO_TRY(const jobs::Job job, co_await call->tool_session->parts().jobs.start(
                                         std::move(sandbox), std::move(command), false));
  ToolResult result{.text = concat("Started the job ", job.id, ". Its output goes to ", job.log(),
                                   ", which job_output reads.")};
  result.structured.emplace()["job"] = job.id;
  co_return result;
}

Task<Result<ToolResult>> run_bash(ToolCall* call) {
  const Script script(call->arguments.text("command"));
  Command command = script.command();
  command.timeout_ms = call->arguments.number("timeout_ms", kDefaultTimeoutMs);
  command.report_directory = true;
  CARREL_CO_CHECK(check_command(command));
  CARREL_CO_TRY(const auto sandbox, co_await call->sandbox());
  CARREL_CO_CHECK(co_await script.deliver(sandbox.get(), command.user, &call->state->cancellation));
  command.directory = call->tool_session->directory();
  command.variables = call->tool_session->target().variables;
  // Bash keeps a path that leads through a link only if PWD spells it.
  command.variables.push_back("PWD=" + command.directory);

  if (call->arguments.flag("background")) co_return co_await start_job(call, sandbox, command);
  Capture capture{.sandbox = sandbox.get(), .state = call->state.get()};
  auto running = call->state->cancellation.track(sandbox->execute(command, false));
  const auto on_output = [&capture](wire::Frame& frame) { return capture.take(&frame); };
  Result<Exit> exit = co_await follow(std::move(running), on_output);
  if (!exit) {
    // Running the command somewhere else could do harm, so the model must send it again.
    if (exit.error().code == Code::not_found || exit.error().code == Code::forbidden) {
      // If the workspace itself cannot be entered, use /, so that the model can repair it.
      const std::string start = sandbox->guest()->start().directory;
      call->tool_session->move_to(command.directory == start ? "/" : start);
      exit.error().hint =
          "nothing was run; the next call starts in " + call->tool_session->directory();
    }
    co_return std::unexpected(exit.error());
  }
  ToolResult result = result_of(*exit, command, capture, *call->tool_session);
  const std::vector<std::string> of_git = co_await sandbox->settle();
  std::ranges::copy(of_git, std::back_inserter(result.remarks));
  co_await capture.out.finish(capture.output.out.total(), &result.remarks);
  co_await capture.err.finish(capture.output.err.total(), &result.remarks);
  co_return result;
}

}  // namespace

Builtin bash_tool() {
  return {.name = "bash", .parameters = kParameters, .describe = describe_bash, .run = run_bash};
}

}  // namespace carrel::tools
