#include "services/jobs/jobs.h"

#include <csignal>

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "model/text/excerpt.h"

namespace carrel::jobs {
namespace {

constexpr size_t kMostRunningJobs = 32;
constexpr size_t kLongestShownCommand = 500;
constexpr size_t kLongestJobRemarks = 8192;
constexpr size_t kMemoryOfTerminal = size_t{2} << 20U;
constexpr auto kTimeToTerminate = std::chrono::seconds(3);

Task<> append_frame(std::string* text, const wire::Frame* frame) {
  *text += frame->payload;
  co_return;
}

}  // namespace

Result<std::shared_ptr<Jobs::Running>> Jobs::enter(const SandboxHandle& sandbox,
                                                   std::string command) {
  const auto [first, last] = running_.equal_range(sandbox.key());
  const auto is_running = [](const auto& each) {
    return each.second->job.state == Job::State::running;
  };
  if (std::cmp_greater_equal(std::count_if(first, last, is_running), kMostRunningJobs))
    return fail(Code::at_capacity,
                concat("the sandbox has ", kMostRunningJobs, " jobs and terminals running"),
                "nothing was run; end one first");
  if (std::cmp_greater_equal(std::distance(first, last), db::JobQueries::kMostKept))
    running_.erase(std::find_if_not(first, last, is_running));
  const Job job{
      .id = random_id().substr(0, 8),
      .command = to_utf8(command.substr(
          0, character_boundary(command, std::min(command.size(), kLongestShownCommand)))),
      .started_ms = unix_milliseconds()};
  return running_
      .emplace(sandbox.key(),
               std::make_shared<Running>(job, sandbox.key(), sandbox.principal().who,
                                         sandbox.guest(), nullptr, Event(parts_.loop)))
      ->second;
}

std::shared_ptr<Jobs::Running> Jobs::entry(const ConversationKey& key,
                                           const std::string& id) const {
  const auto [first, last] = running_.equal_range(key);
  const auto found =
      std::find_if(first, last, [&](const auto& each) { return each.second->job.id == id; });
  return found != last ? found->second : nullptr;
}

Task<Result<Exit>> Jobs::follow_job(Running* running) {
  for (;;) {
    CARREL_CO_TRY(const wire::Frame frame, co_await running->call->next());
    if (frame.kind == wire::Kind::result) co_return wire::decode<Exit>(frame.payload);
    if (frame.kind == wire::Kind::started) {
      running->has_started = true;
      running->changed.notify();
    }
    if (frame.kind != wire::Kind::data || !running->terminal) continue;
    co_await running->terminal->take_output(&frame);
    // Parsing takes a few nanoseconds for each byte.
    co_await parts_.budgets.pace_sandbox(running->key,
                                         std::chrono::nanoseconds(8 * frame.payload.size()));
  }
}

Task<> Jobs::watch(std::shared_ptr<Running> running, Command command, Limits limits) {
  Job& job = running->job;
  const bool is_stored = !running->key.id.empty();
  Result<> stored;
  if (is_stored) stored = co_await queries_.add_job(running->key, job);
  const Result<Exit> exit = co_await follow_job(running.get());
  running->call->close();
  if (running->on_end) std::exchange(running->on_end, nullptr)();
  if (!running->has_started) running->refusal = exit ? exit->not_executed : exit.error();
  job.state = running->is_stopping ? Job::State::stopped
              : exit               ? Job::State::exited
                                   : Job::State::lost;
  job.exit_code = exit ? exit_code(*exit) : 0;
  job.ended_ms = unix_milliseconds();
  if (exit && !running->is_stopping)
    job.remarks = excerpt(join(exit_remarks(*exit, command, limits), "\n"), kLongestJobRemarks);
  if (running->terminal) running->terminal->end(exit);
  running->held.reset();
  running->changed.notify();
  if (!is_stored) co_return;
  if (stored) stored = co_await queries_.update_job(running->key, job);
  if (!stored) log_error("could not store a job: " + stored.error().message);
  std::erase_if(running_, [&](const auto& each) { return each.second == running; });
}

Task<Result<Job>> Jobs::start(std::shared_ptr<SandboxHandle> sandbox, Command command,
                              bool keeps_awake) {
  CARREL_CO_TRY(const auto running, enter(*sandbox, command_line(command)));
  command.output_file = running->job.log();
  command.leaves_nothing = true;
  running->call = sandbox->start_detached(command);
  sandbox->enforcer().denial_tracker().follow(
      running->call->id(), [weak = std::weak_ptr(running)](const Denial& denial) {
        const auto same = weak.lock();
        if (!same || !denial.blocks() || same->job.remarks.size() > kLongestJobRemarks) return;
        same->job.remarks += Denials{{denial}}.remarks().front() + "\n";
      });
  if (keeps_awake) running->held = sandbox;
  parts_.loop.spawn(watch(running, command, sandbox->limits()));
  while (!running->has_started && running->job.state == Job::State::running)
    co_await running->changed.wait();
  if (running->refusal) co_return std::unexpected(*running->refusal);
  co_return running->job;
}

Task<Result<std::shared_ptr<Jobs::Running>>> Jobs::open_terminal(
    std::shared_ptr<SandboxHandle> sandbox, TerminalStart start) {
  CARREL_CO_TRY(Budgets::Lease room,
                co_await parts_.budgets.room_for_bytes(sandbox->key(), kMemoryOfTerminal));
  CARREL_CO_TRY(const auto running,
                enter(*sandbox, start.title.empty() ? command_line(start.command) : start.title));
  running->job.is_terminal = running->has_started = true;
  running->room = std::move(room);
  running->call = sandbox->execute(start.command, false);
  if (start.on_start) start.on_start(running->call->id());
  running->on_end = std::move(start.on_end);
  running->terminal = std::make_shared<Terminal>(parts_.loop, parts_.folder, running->call,
                                                 start.command.terminal.value_or(TerminalSize()));
  running->held = sandbox;
  parts_.loop.spawn(watch(running, start.command, sandbox->limits()));
  co_return running;
}

Task<Result<ConversationKey>> Jobs::check_access(Who who, std::string conversation) {
  return parts_.conversations.key_for_shell(who, std::move(conversation));
}

// Whoever types into a terminal acts with the authority of its starter.
Task<Result<std::vector<std::shared_ptr<Jobs::Running>>>> Jobs::terminals(
    Who who, std::string conversation) {
  CARREL_CO_TRY(const ConversationKey key, co_await check_access(who, std::move(conversation)));
  std::vector<std::shared_ptr<Running>> found;
  for (auto [each, last] = running_.equal_range(key); each != last; ++each) {
    const Running& running = *each->second;
    if (running.terminal && !running.terminal->ending() &&
        (who->scope.admin || who->token == running.who.token))
      found.insert(found.begin(), each->second);
  }
  co_return found;
}

Task<Result<std::vector<Job>>> Jobs::list(ConversationKey key) {
  // A job that is in memory now may be stored as ended by the time that the rows have been read.
  std::vector<std::shared_ptr<Running>> live;
  for (auto [each, last] = running_.equal_range(key); each != last; ++each)
    live.push_back(each->second);
  std::vector<Job> all;
  if (!key.id.empty()) {
    CARREL_CO_TRY(all, co_await queries_.list_jobs(key));
  }
  for (const auto& each : live)
    std::erase_if(all, [&](const Job& job) { return job.id == each->job.id; });
  for (Job& job : all) {
    if (job.state == Job::State::running && !entry(key, job.id)) job.state = Job::State::lost;
  }
  for (const auto& each : live) all.push_back(each->job);
  std::ranges::stable_sort(all, {}, &Job::started_ms);
  co_return all;
}

Task<Result<Job>> Jobs::find(ConversationKey key, std::string id) {
  if (const auto running = entry(key, id)) co_return running->job;
  CARREL_CO_TRY(const std::vector<Job> all, co_await list(std::move(key)));
  if (const auto found = std::ranges::find(all, id, &Job::id); found != all.end()) co_return *found;
  co_return fail(Code::not_found, concat("there is no job ", quote(id)),
                 "`carrel jobs ID` lists them");
}

Task<> Jobs::wait(ConversationKey key, std::string id, Clock::time_point deadline,
                  Cancellation* cancellation) {
  const std::shared_ptr<Running> running = entry(key, id);
  if (!running) co_return;
  cancellation->when_cancelled([weak = std::weak_ptr(running)] {
    if (const auto same = weak.lock()) same->changed.notify();
  });
  while (running->job.state == Job::State::running && Clock::now() < deadline &&
         !cancellation->cancelled())
    co_await running->changed.wait_until(deadline);
}

Task<Result<Job>> Jobs::stop(ConversationKey key, std::string id) {
  const std::shared_ptr<Running> running = entry(key, id);
  const std::shared_ptr<LiveSandbox> guest = running ? running->guest.lock() : nullptr;
  if (!guest || running->job.state != Job::State::running) co_return co_await find(key, id);
  running->is_stopping = true;
  Cancellation never;
  for (const int number : {running->terminal ? SIGHUP : SIGTERM, SIGKILL}) {
    if (running->job.state != Job::State::running) break;
    const wire::GuestCall request =
        wire::SignalCommand{running->call->id(), static_cast<uint8_t>(number)};
    const std::shared_ptr<Channel> signal = guest->link().open(wire::encode(request));
    co_await wait(key, id, Clock::now() + kTimeToTerminate, &never);
  }
  running->call->close();
  co_await wait(key, id, Clock::now() + kTimeToTerminate, &never);
  co_return running->job;
}

Task<Result<>> Jobs::note_read(ConversationKey key, std::string id, int64_t bytes) {
  if (const auto running = entry(key, id)) running->job.read_bytes = bytes;
  if (key.id.empty()) co_return Result<>();
  CARREL_CO_TRY(Job job, co_await find(key, id));
  job.read_bytes = bytes;
  co_return co_await queries_.update_job(key, job);
}

size_t Jobs::count_awake() const {
  return std::ranges::count_if(running_,
                               [](const auto& each) { return each.second->held != nullptr; });
}

void Jobs::check_time() {
  std::erase_if(running_, [](const auto& each) {
    return each.first.id.empty() && each.second->guest.expired() &&
           each.second->job.state != Job::State::running;
  });
  for (const auto& [key, running] : running_) {
    if (running->job.state != Job::State::running || parts_.tokens.recheck(running->who)) continue;
    running->is_stopping = true;
    parts_.loop.post([call = running->call] { call->close(); });
  }
}

Task<Result<std::string>> read_log(SandboxHandle* sandbox, const Job* job, uint64_t offset,
                                   uint64_t most, Cancellation* cancellation) {
  if (job->is_terminal)
    co_return fail(Code::invalid_request,
                   concat("the job ", quote(job->id), " is a terminal, and has no log"),
                   "`carrel attach` shows it while it runs");
  const wire::GuestCall request =
      wire::ReadFile{.path = job->log(), .offset = offset, .most = most};
  const std::shared_ptr<Channel> call = cancellation->track(sandbox->call(request));
  std::string text;
  const auto on_output = [&](wire::Frame& frame) {
    if (text.size() + frame.payload.size() > most) call->close();
    return append_frame(&text, &frame);
  };
  const Result<Exit> exit = co_await follow(call, on_output);
  const Result<> read = check_file_call(exit);
  if (!read && read.error().code == Code::not_found)
    co_return fail(
        Code::not_found,
        concat("the job's log, ", job->log(), ", is no longer among the sandbox's files"),
        "a reset or a command has deleted it");
  CARREL_CO_CHECK(read);
  co_return text;
}

}  // namespace carrel::jobs
