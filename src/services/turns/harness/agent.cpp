#include "services/turns/harness/agent.h"

#include "lib/async/time_limit.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/crypto/crypto.h"
#include "sandbox/file_calls.h"
#include "services/turns/harness/harness_setup.h"

namespace carrel::turns {
namespace {

using namespace std::chrono_literals;

constexpr int kAcpVersion = 1;
constexpr std::chrono::milliseconds kTimeToStart = 3min;
constexpr auto kQuietBeforePing = 10s;
constexpr int kMostUnansweredHeartbeats = 12;
constexpr size_t kLargestBookmark = 4096;

std::string bookmark_path(const std::string& state) { return state + ".session"; }

// Identifies where a stored session is valid. A session from another image arrived through a
// commit, and belongs to another conversation. A session from another directory would make the
// harness work there.
std::string session_place(const SandboxHandle& sandbox, const std::string& directory) {
  return concat(sandbox.origin().image->digest,
                directory == kWorkspace ? "" : " " + stable_hash(directory));
}

json::object session_params(const Launch& launch, const std::string& directory) {
  json::object params;
  params["cwd"] = to_utf8(directory);
  json::array& servers = params["mcpServers"].emplace_array();
  if (launch.mcp_in_session)
    servers.push_back(json::object{{"name", kShimServer},
                                   {"command", kShimProgram},
                                   {"args", array_of({"mcp"})},
                                   {"env", json::array()}});
  if (!launch.session_meta.is_null()) params["_meta"] = launch.session_meta;
  return params;
}

}  // namespace

Agent::Agent(std::string setup, Principal principal, const Plan& plan)
    : setup_(std::move(setup)),
      principal_(std::move(principal)),
      title_(plan.profile != nullptr ? plan.profile->title : "the harness"),
      state_(state_folder_of(plan)),
      has_profile_(plan.profile != nullptr),
      placeholder_(new_placeholder()),
      directory_(plan.directory) {}

Error Agent::failure(const std::string& cause, Code code) const {
  const std::string words = link_ ? link_->stderr_tail() : "";
  return {code,
          concat(title_, " ", cause, words.empty() ? "" : "; its standard error ends: ", words),
          "the files and the events so far are kept"};
}

void Agent::end(std::string cause) {
  if (link_) link_->end(std::move(cause));
}

bool Agent::can_serve(const std::string& setup, const Principal& principal,
                      const LiveSandbox& guest) const {
  // Some harnesses silently continue without their tools once the shim has disconnected.
  return is_alive() && setup == setup_ && principal.is_same(principal_) && is_in(guest) &&
         (!has_profile_ || shims_->open > 0);
}

void Agent::reassign(Principal principal) {
  if (const std::shared_ptr<LiveSandbox> guest = guest_.lock())
    guest->reassign(principal_, principal);
  principal_ = std::move(principal);
}

std::optional<std::string> Agent::take_untold_ending() {
  if (is_alive() || !std::exchange(owes_ending_, false)) return std::nullopt;
  return concat(has_profile_ ? title_ : "The harness", " ", *link_->ending());
}

std::function<void()> Agent::watch_shim() {
  struct Connection {
    explicit Connection(std::shared_ptr<Shims> all) : shims(std::move(all)) {}
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection() { shims->open -= counts ? 1 : 0; }

    std::shared_ptr<Shims> shims;
    bool counts = false;
  };
  return [connection = std::make_shared<Connection>(shims_)] {
    connection->shims->have_listed = true;
    if (!std::exchange(connection->counts, true)) ++connection->shims->open;
  };
}

Task<Result<json::object>> Agent::ask(std::string method, json::object params,
                                      Cancellation* cancellation) {
  const AcpLink::Answer answer = link_->request(method, std::move(params));
  co_await answer->wait(cancellation, Clock::now() + kTimeToStart);
  CARREL_CO_CHECK(cancellation->check());
  if (!answer->value())
    co_return std::unexpected(
        failure(concat("did not answer ", method, " within ", format_duration(kTimeToStart)),
                Code::timed_out));
  if (*answer->value()) co_return *answer->value();
  const std::string& cause = answer->value()->error().message;
  // A harness that requires its MCP server fails here if the server did not start.
  const bool lacks_tools =
      is_alive() && !has_fetched_tools() && cause.contains("MCP") && cause.contains(kShimServer);
  co_return std::unexpected(
      failure(cause, lacks_tools ? Code::tools_not_delivered : Code::harness_failed));
}

Task<Result<std::string>> Agent::open_session(const Start* start, const Launch* launch,
                                              Cancellation* cancellation) {
  json::object hello{{"protocolVersion", kAcpVersion},
                     {"clientInfo", json::object{{"name", "carrel"}, {"version", kVersion}}}};
  hello["clientCapabilities"] = json::object{
      {"fs", json::object{{"readTextFile", false}, {"writeTextFile", false}}}, {"terminal", false}};
  std::string bookmark;
  const auto take = [&bookmark](std::string_view bytes) {
    return bookmark.append(bytes).size() <= kLargestBookmark;
  };
  const SandboxFile file{start->sandbox, bookmark_path(state_), cancellation};
  if (!start->forgets) std::ignore = co_await read_sandbox_file(file, take);
  CARREL_CO_TRY(json::object said, co_await ask("initialize", hello, cancellation));
  if (said["protocolVersion"] != kAcpVersion)
    co_return std::unexpected(failure(concat("does not speak version ", kAcpVersion, " of ACP")));

  json::object params = session_params(*launch, directory_);
  const json::object* abilities = object_at(&said, "agentCapabilities");
  const std::vector<std::string_view> lines = split(bookmark, '\n');
  if (lines.size() == 3 && lines[2] == session_place(*start->sandbox, directory_) &&
      is_utf8(bookmark) && flag_at(abilities, "loadSession")) {
    params["sessionId"] = session_ = lines[0];
    const Result<json::object> loaded = co_await ask("session/load", params, cancellation);
    if (loaded) co_return std::string(lines[1]);
    // If the harness's history is gone or damaged, the briefing replaces it from the stored events.
    if (!is_alive() || loaded.error().code != Code::harness_failed)
      co_return std::unexpected(loaded.error());
    params.erase("sessionId");
  }
  CARREL_CO_TRY(const json::object made, co_await ask("session/new", params, cancellation));
  session_ = text_at(&made, "sessionId");
  if (session_.empty() || has_control_character(session_))
    co_return std::unexpected(failure("answered session/new without a session's id"));
  if (!launch->opening_prompt.empty()) {
    const AcpLink::Answer opened = prompt({launch->opening_prompt});
    co_await opened->wait(cancellation, Clock::now() + kTimeToStart);
  }
  co_return std::string();
}

Task<Result<std::string>> Agent::start(const Start* start, Cancellation* cancellation) {
  guest_ = start->sandbox->guest();
  start->sandbox->go_unrecorded();
  const HarnessSetup setup{start->sandbox, start->plan, start->files, placeholder_, cancellation};
  const Result<Launch> launch = co_await set_up_harness(&setup);
  CARREL_CO_CHECK(cancellation->check());
  if (!launch) co_return std::unexpected(failure("could not be set up: " + launch.error().message));
  const Command command = harness_command(start->plan, *launch);
  link_ = AcpLink::start(start->sandbox->loop(), start->sandbox->execute(command, false));
  co_return co_await open_session(start, &*launch, cancellation);
}

Task<Result<>> Agent::leave_bookmark(std::shared_ptr<SandboxHandle> sandbox, std::string turn) {
  sandbox->go_unrecorded();
  const TimeLimit limit(sandbox->loop(), 10s, nullptr);
  const SandboxFile file{sandbox, bookmark_path(state_), limit.get()};
  const std::string text =
      turn.empty() ? ""
                   : concat(session_, "\n", turn, "\n", session_place(*sandbox, directory_), "\n");
  co_return co_await write_sandbox_file(file, text);
}

AcpLink::Answer Agent::prompt(const std::vector<std::string>& texts) {
  json::object params;
  params["sessionId"] = session_;
  owes_ending_ = true;
  json::array& blocks = params["prompt"].emplace_array();
  for (const std::string& text : texts)
    blocks.push_back(json::object{{"type", "text"}, {"text", text}});
  return link_->request("session/prompt", std::move(params));
}

void Agent::ask_to_cancel() {
  json::object params;
  params["sessionId"] = session_;
  link_->notify("session/cancel", std::move(params));
}

// ACP has no ping, but the built-in harnesses reject an unknown method at once, which serves as
// one. A custom agent may not, so only its time budget detects a hang.
void Agent::check_heartbeat() {
  if (!has_profile_ || !is_alive() || link_->silence() < kQuietBeforePing)
    return void(unanswered_heartbeats_ = 0);
  if (unanswered_heartbeats_++ == 0) link_->request("_carrel/ping", {});
  if (unanswered_heartbeats_ > kMostUnansweredHeartbeats)
    end("has given no sign of life for a minute");
}

}  // namespace carrel::turns
