#pragma once

#include "services/conversations/conversations.h"
#include "services/jobs/job_queries.h"
#include "services/jobs/terminal.h"
#include "services/tokens/tokens.h"

namespace carrel::jobs {

// Commands that go on without their callers. Each ends with the token that started it. One without
// a terminal takes all that it started with it, and has a file in its sandbox as its log.
class Jobs {
 public:
  struct Parts {
    Loop& loop;
    db::Executor& database;
    Conversations& conversations;
    const Tokens& tokens;
    Budgets& budgets;
    // The local provider's.
    std::string folder;
  };
  explicit Jobs(Parts parts) : parts_(std::move(parts)), queries_(parts_.database) {}

  // What the daemon holds of a job until its end is stored.
  struct Running {
    Job job;
    ConversationKey key;
    Authority who;
    std::weak_ptr<LiveSandbox> guest;
    std::shared_ptr<Channel> call;
    Event changed;
    // Set if the job keeps its sandbox awake.
    std::shared_ptr<SandboxHandle> held;
    std::shared_ptr<Terminal> terminal;
    Budgets::Lease room;
    bool has_started = false;
    bool is_stopping = false;
    std::optional<Error> refusal;
    std::function<void()> on_end;
  };

  // Returns once its program runs. Only a job that a person starts `keeps_awake` its sandbox.
  Task<Result<Job>> start(std::shared_ptr<SandboxHandle> sandbox, Command command,
                          bool keeps_awake);
  struct TerminalStart {
    Command command;
    // What a listing shows in place of the command.
    std::string title;
    // Called with the command's channel before it can do anything, and when it has ended.
    std::function<void(uint32_t)> on_start;
    std::function<void()> on_end;
  };
  Task<Result<std::shared_ptr<Running>>> open_terminal(std::shared_ptr<SandboxHandle> sandbox,
                                                       TerminalStart start);
  // Newest first.
  Task<Result<std::vector<std::shared_ptr<Running>>>> terminals(Who who, std::string conversation);

  // The conversation's key, if the caller may use its jobs.
  Task<Result<ConversationKey>> check_access(Who who, std::string conversation);
  // These take a key that has been checked so, or that of a sandbox which the caller holds.
  Task<Result<std::vector<Job>>> list(ConversationKey key);
  Task<Result<Job>> find(ConversationKey key, std::string id);
  // Returns when the job has ended. One that had ended already is unchanged.
  Task<Result<Job>> stop(ConversationKey key, std::string id);
  Task<> wait(ConversationKey key, std::string id, Clock::time_point deadline,
              Cancellation* cancellation);
  Task<Result<>> note_read(ConversationKey key, std::string id, int64_t bytes);

  // The jobs and terminals that keep their sandboxes awake.
  size_t count_awake() const;

  // Call this at a steady interval.
  void check_time();

 private:
  Result<std::shared_ptr<Running>> enter(const SandboxHandle& sandbox, std::string command);
  std::shared_ptr<Running> entry(const ConversationKey& key, const std::string& id) const;
  Task<> watch(std::shared_ptr<Running> running, Command command, Limits limits);
  Task<Result<Exit>> follow_job(Running* running);

  Parts parts_;
  db::JobQueries queries_;
  // A throwaway's jobs stay here after their end, since they are not stored.
  std::multimap<ConversationKey, std::shared_ptr<Running>> running_;
};

// At most `most` bytes of a job's log, from `offset` on.
Task<Result<std::string>> read_log(SandboxHandle* sandbox, const Job* job, uint64_t offset,
                                   uint64_t most, Cancellation* cancellation);

}  // namespace carrel::jobs
