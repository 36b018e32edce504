#include "services/conversations/doctor.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

struct Trial {
  std::string_view name;
  std::string_view environment;
};

constexpr auto kLimitTrials = std::to_array<Trial>({
    {"limits.memory", "limits.memory = '64MiB'"},
    {"limits.processes", "limits.processes = 16"},
    {"limits.cpus", "limits.cpus = 0.1"},
    {"limits.disk", "limits.disk = '16MiB'"},
});

Task<Result<>> run_bash(Conversations* conversations, std::string_view environment) {
  const Authority owner = owner_authority();
  Target target;
  target.environment = EnvironmentFile{"/doctor.toml", std::string(environment)};
  CARREL_CO_TRY(const auto sandbox, co_await conversations->acquire(&owner, target));
  Command command;
  command.argv = {"bash", "-c", ": >file"};
  command.timeout_ms = 30'000;
  CARREL_CO_TRY(const Exit exit, co_await follow(sandbox->execute(command, false), nullptr));
  if (exit_code(exit) == 0) co_return Result<>();
  co_return fail(
      Code::provider_unavailable,
      concat("bash ended with status ", exit_code(exit), " in a new sandbox"),
      "the host image needs bash, and the libraries that it uses, under /usr, /bin or /lib");
}

Finding finding_from(std::string_view name, const Result<>& outcome, Finding::Verdict otherwise) {
  if (outcome) return {.name = std::string(name)};
  return {std::string(name), otherwise, outcome.error().message, outcome.error().hint};
}

}  // namespace

Task<std::vector<Finding>> run_doctor(Runtime* runtime, Conversations* conversations) {
  std::vector<Finding> findings = co_await runtime->diagnose();
  if (std::ranges::count(findings, Finding::Verdict::failed, &Finding::verdict) > 0)
    co_return findings;
  const Result<> plain = co_await run_bash(conversations, "");
  findings.push_back(finding_from("a command in a sandbox", plain, Finding::Verdict::failed));
  if (!plain) co_return findings;
  for (const Trial& trial : kLimitTrials) {
    const Result<> limited = co_await run_bash(conversations, trial.environment);
    findings.push_back(finding_from(trial.name, limited, Finding::Verdict::limited));
  }
  co_return findings;
}

}  // namespace carrel
