#include "lib/base/text.h"
#include "services/tools/tool.h"

namespace carrel::tools {
namespace {

constexpr Parameter kJobId{"job", Parameter::Type::string, true, "The id that bash gave."};
constexpr auto kJobOutputParameters = std::to_array<Parameter>({
    kJobId,
    {"wait_ms", Parameter::Type::integer, false,
     "First wait up to this long for the job to end. Default 0.", 0, 600'000},
});
constexpr auto kJobStopParameters = std::to_array<Parameter>({kJobId});

std::string describe_job_output(const SandboxFacts& facts) {
  return "Gives the output of a job that bash started with `background`, from where the last call "
         "stopped, and says whether it still runs. A job does not keep the sandbox awake. " +
         describe_lifetime(facts);
}

std::string describe_job_stop(const SandboxFacts& facts) {
  return "Ends a job, with all that it started. Its output can still be read. " +
         describe_lifetime(facts);
}

ToolResult job_result(const jobs::Job& job, std::string output) {
  ToolResult result{.text = std::move(output),
                    .remarks = {concat("the job ", job.id, " ", job.ending())}};
  for (const std::string_view remark : split(job.remarks, '\n'))
    result.remarks.emplace_back(remark);
  json::object& members = result.structured.emplace();
  members["job"] = job.id;
  members["state"] = job.state_name();
  members["exit_code"] =
      job.state == jobs::Job::State::exited ? json::value(job.exit_code) : json::value();
  return result;
}

Task<Result<ToolResult>> read_job_output(ToolCall* call) {
  jobs::Jobs& all = call->tool_session->parts().jobs;
  const ConversationKey key = call->tool_session->key(*call->who);
  const std::string id = call->arguments.text("job");
  CARREL_CO_CHECK(co_await all.find(key, id));
  CARREL_CO_TRY(const auto sandbox, co_await call->sandbox());
  const auto deadline =
      Clock::now() + std::chrono::milliseconds(call->arguments.number("wait_ms", 0));
  co_await all.wait(key, id, deadline, &call->state->cancellation);
  // The state is read first, so that an ended job's output is whole.
  CARREL_CO_TRY(const jobs::Job job, co_await all.find(key, id));
  CARREL_CO_TRY(std::string bytes,
                co_await jobs::read_log(sandbox.get(), &job, job.read_bytes, kModelOutput + 1,
                                        &call->state->cancellation));
  const bool has_more = bytes.size() > kModelOutput;
  if (has_more) bytes.pop_back();
  if (has_more || job.state == jobs::Job::State::running)
    bytes.resize(bytes.size() - unfinished_character(bytes));
  CARREL_CO_CHECK(co_await all.note_read(key, id, job.read_bytes + std::ssize(bytes)));
  ToolResult result = job_result(job, to_utf8(bytes));
  result.is_error = job.state == jobs::Job::State::lost ||
                    (job.state == jobs::Job::State::exited && job.exit_code != 0);
  (*result.structured)["output"] = result.text;
  (*result.structured)["more"] = has_more;
  if (has_more)
    result.remarks.push_back("there is more output: call again, or look into " + job.log());
  co_return result;
}

Task<Result<ToolResult>> stop_job(ToolCall* call) {
  const ConversationKey key = call->tool_session->key(*call->who);
  const std::string id = call->arguments.text("job");
  CARREL_CO_TRY(const jobs::Job found, co_await call->tool_session->parts().jobs.find(key, id));
  if (found.is_terminal)
    co_return fail(Code::forbidden, "that is a person's terminal", "ask the user to end it");
  CARREL_CO_TRY(const jobs::Job job, co_await call->tool_session->parts().jobs.stop(key, id));
  co_return job_result(job, "");
}

}  // namespace

Builtin job_output_tool() {
  return {.name = "job_output",
          .parameters = kJobOutputParameters,
          .read_only = true,
          .describe = describe_job_output,
          .run = read_job_output};
}

Builtin job_stop_tool() {
  return {.name = "job_stop",
          .parameters = kJobStopParameters,
          .describe = describe_job_stop,
          .run = stop_job};
}

}  // namespace carrel::tools
