#include "services/tools/upstream/upstream.h"

#include "lib/async/log.h"
#include "lib/async/time_limit.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel::tools {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatienceOfListing = 10s;
constexpr auto kTimeToShowLife = 5s;
constexpr auto kFirstBackOff = 250ms;
constexpr auto kLongestBackOff = 30s;
// A caller waits out a back-off of at most this length, instead of failing.
constexpr auto kLongestSitOut = 1s;
constexpr size_t kMostOnHost = 256;
constexpr auto kTimeToAnswer = 10min;

// The time that a person takes is not the server's.
Task<json::object> ask_without_limit(Peer::Elicit elicit, json::object question,
                                     Cancellation* withdrawn, TimeLimit* limit,
                                     Clock::duration timeout) {
  limit->restart(kTimeToAnswer);
  json::object answer = co_await elicit(std::move(question), withdrawn);
  limit->restart(timeout);
  co_return answer;
}

}  // namespace

Upstream::Upstream(SharedState& shared, ToolServer server, std::function<void()> on_change)
    : shared_(shared), server_(std::move(server)), on_change_(std::move(on_change)) {
  shared_.all.insert(this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
Upstream::~Upstream() {
  shared_.all.erase(this);
  stop("is no longer needed");
}

void Upstream::stop(std::string cause) {
  if (attempt_)
    std::exchange(attempt_, std::nullopt)->done->give(fail(Code::tool_unavailable, cause));
  if (const auto peer = std::exchange(peer_, nullptr))
    peer->end({Code::tool_failed, std::move(cause), ""});
  failures_ = 0;
  failure_.reset();
  not_before_ = {};
}

void Upstream::restart(std::string cause) {
  stop(std::move(cause));
  if (std::exchange(given_out_, std::nullopt)) on_change_();
}

void Upstream::stop_if_idle(Clock::time_point now) {
  if (is_running() && !server_.in_sandbox() && calls_ == 0 && !attempt_ &&
      now - used_ > longest_idle_)
    stop("was idle");
}

void Upstream::count_failure(Error cause) {
  log_info(concat("the MCP server ", quote(server_.key), " ", cause.message),
           Details().add("stderr", cause.hint));
  const auto pause = std::min<Clock::duration>(
      kFirstBackOff * ((1U << std::min(failures_, 8U)) - 1), kLongestBackOff);
  ++failures_;
  not_before_ = Clock::now() + pause;
  failure_ = std::move(cause);
}

void Upstream::notice_ending() {
  if (!peer_ || !peer_->ending() || attempt_) return;
  const Error cause = *std::exchange(peer_, nullptr)->ending();
  if (cause.code != Code::sandbox_lost) count_failure(cause);
}

Result<> Upstream::make_room_on_host() {
  size_t running = 0;
  Upstream* idlest = nullptr;
  for (Upstream* each : shared_.all) {
    if (!each->server_.on_host || !each->is_running()) continue;
    ++running;
    if (each->calls_ == 0 && !each->attempt_ && (idlest == nullptr || each->used_ < idlest->used_))
      idlest = each;
  }
  if (running < kMostOnHost) return {};
  if (idlest == nullptr)
    return fail(Code::at_capacity, concat(kMostOnHost, " servers are busy on the host"));
  idlest->stop("made room for another");
  return {};
}

Result<> Upstream::connect(SandboxHandle* sandbox) {
  if (shared_.closed) return daemon_stopping();
  masks_.clear();
  shared_.secrets.add_masks(server_.variables, masks_);
  if (server_.on_host) {
    CARREL_CHECK(make_room_on_host());
    CARREL_TRY(variables_, expand_variables(server_, shared_.secrets));
    CARREL_TRY(peer_, host_peer(shared_.loop, server_, variables_));
  } else if (server_.in_sandbox()) {
    peer_ = sandbox_peer(server_, *sandbox, channel_);
  } else {
    peer_ = http_peer(shared_.loop, server_, shared_.http_client, shared_.secrets, shared_.logins);
  }
  peer_->set_roots(
      roots_of(server_, sandbox != nullptr ? sandbox->guest()->start().directory : ""));
  if (std::exchange(has_state_, false)) lost_state_ = true;
  peer_->on_list_changed([this] {
    if (!std::exchange(listing_in_doubt_, true) && std::exchange(given_out_, std::nullopt))
      on_change_();
  });
  return {};
}

void Upstream::begin(const std::shared_ptr<SandboxHandle>& sandbox,
                     std::chrono::milliseconds limit) {
  const bool is_new = !peer_;
  if (const Result<> connected = is_new ? connect(sandbox.get()) : Result<>(); !connected)
    return count_failure(
        {Code::tool_unavailable, "could not be started: " + connected.error().message, ""});
  attempt_ = {std::make_shared<Promise<Result<>>>(shared_.loop), Clock::now(), is_new};
  shared_.loop.spawn(carry_out(shared_from_this(), *attempt_, limit));
}

Task<Result<>> Upstream::greet_and_list(bool is_new, std::chrono::milliseconds limit) {
  const std::shared_ptr<Peer> peer = peer_;
  const TimeLimit within(shared_.loop, limit, nullptr);
  shared_.secrets.add_masks(server_.endpoint.headers, masks_);
  Result<> greeted;
  if (is_new) greeted = co_await peer->greet(within.get());
  // Cleared before fetching, so that a change during the paging is not lost.
  listing_in_doubt_ = false;
  Result<Listing> fetched = std::unexpected(greeted ? Error() : greeted.error());
  if (greeted) fetched = co_await fetch_listing(peer, server_.key, masks_, within.get());
  if (!fetched && within.expired())
    co_return fail(Code::tool_unavailable,
                   concat("did not list its tools within ", format_duration(limit)));
  CARREL_CO_CHECK(fetched);
  if (peer == peer_) listing_ = std::make_shared<Listing>(std::move(*fetched));
  co_return Result<>();
}

// The attempt continues after its callers stop waiting. They then learn its result through
// `on_change_`.
Task<> Upstream::carry_out(std::shared_ptr<Upstream> self, Attempt attempt,
                           std::chrono::milliseconds limit) {
  const std::shared_ptr<Peer> peer = self->peer_;
  const Result<> outcome = co_await self->greet_and_list(attempt.is_start, limit);
  if (peer != self->peer_) co_return;
  self->attempt_.reset();
  // A single-threaded server may be busy with a call, which must not be interrupted.
  if (!outcome && !attempt.is_start && self->calls_ > 0 && self->is_running()) {
    self->listing_in_doubt_ = true;
  } else if (!outcome) {
    peer->end(outcome.error());
    self->notice_ending();
  }
  attempt.done->give(self->is_running() ? Result<>() : outcome);
  const std::string now = self->is_running() ? "+" + self->listing_->fingerprint : "";
  if (self->given_out_ && self->given_out_ != now) {
    self->given_out_.reset();
    self->on_change_();
  }
}

void Upstream::prepare(const ServerRequest& request) {
  used_ = Clock::now();
  longest_idle_ = request.longest_idle;
  notice_ending();
  if (server_.on_host && peer_ && calls_ == 0 &&
      expand_variables(server_, shared_.secrets) != variables_)
    stop("was stopped, because a secret of its has changed");
  if (attempt_ || (!peer_ && Clock::now() < not_before_)) return;
  if (!peer_ || listing_in_doubt_ || (request.need == Need::list && !peer_->is_heard()))
    begin(request.sandbox, server_.timeout);
}

Task<Result<std::shared_ptr<const Listing>>> Upstream::listing(const ServerRequest* request,
                                                               Cancellation* cancellation) {
  const std::shared_ptr<Upstream> self = shared_from_this();
  const bool for_call = request->need == Need::call;
  // The second round restarts the server if it had hung, or if its back-off was short.
  for (int round = 0; round < 2; ++round) {
    const bool is_starting = attempt_ && attempt_->is_start;
    if (const std::optional<Attempt> attempt = attempt_) {
      const auto deadline =
          for_call ? std::nullopt : std::optional(attempt->began + kPatienceOfListing);
      co_await attempt->done->wait(cancellation, deadline);
      CARREL_CO_CHECK(cancellation->check());
      if (!attempt->done->value()) {
        given_out_ = "";
        co_return fail(Code::tool_unavailable, concat("has not listed its tools within ",
                                                      format_duration(kPatienceOfListing),
                                                      ", and is still being waited for"));
      }
    }
    if (is_running() && !(attempt_ && attempt_->is_start)) {
      given_out_ = "+" + listing_->fingerprint;
      co_return listing_;
    }
    notice_ending();
    if (round > 0 || is_starting || not_before_ - Clock::now() > kLongestSitOut) break;
    co_await sleep_unless_cancelled(&shared_.loop, not_before_ - Clock::now(), cancellation);
    CARREL_CO_CHECK(cancellation->check());
    prepare(*request);
  }
  given_out_ = "";
  Error failure = failure_.value_or(Error{Code::tool_unavailable, "was stopped", ""});
  const auto pause = std::chrono::ceil<std::chrono::seconds>(not_before_ - Clock::now());
  if (pause > kLongestSitOut)
    failure.message += concat("; it is tried again in ", format_duration(pause));
  co_return fail(Code::tool_unavailable, failure.message, failure.hint);
}

Task<Result<json::object>> Upstream::call(const ServerTool* tool, json::value arguments,
                                          Peer::Extras extras, Cancellation* cancellation) {
  extras.headers = mirrored_arguments(tool->input.document(), arguments);
  json::object params;
  params["name"] = tool->name;
  params["arguments"] = std::move(arguments);
  return ask("tools/call", std::move(params), std::move(extras), cancellation);
}

Task<Result<json::object>> Upstream::ask(std::string method, json::object params,
                                         Peer::Extras extras, Cancellation* cancellation) {
  const std::shared_ptr<Upstream> self = shared_from_this();
  const std::shared_ptr<Peer> peer = peer_;
  if (!peer) co_return fail(Code::tool_unavailable, "was stopped");
  TimeLimit limit(shared_.loop, server_.timeout, cancellation);
  if (extras.elicit) {
    extras.elicit = [&limit, this, elicit = extras.elicit](json::object question,
                                                           Cancellation* withdrawn) {
      return ask_without_limit(elicit, std::move(question), withdrawn, &limit, server_.timeout);
    };
  }
  shared_.secrets.add_masks(server_.endpoint.headers, masks_);
  has_state_ = has_state_ || method == "tools/call";
  ++calls_;
  Result<json::object> result = co_await peer->ask(method, std::move(params), limit.get(), &extras);
  --calls_;
  used_ = Clock::now();
  if (result) failures_ = 0;
  notice_ending();
  if (result || !limit.expired()) co_return result;
  // After a timeout, probe with tools/list. A server that fails that too has hung, and is
  // restarted.
  if (peer == peer_ && !attempt_ && calls_ == 0)
    begin(nullptr, std::min<std::chrono::milliseconds>(server_.timeout, kTimeToShowLife));
  co_return fail(Code::timed_out, concat("did not answer within ", format_duration(server_.timeout),
                                         ", and was told to cancel"));
}

}  // namespace carrel::tools
