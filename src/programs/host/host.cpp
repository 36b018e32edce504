#include "programs/host/host.h"
#include <algorithm>
#include "lib/async/own_thread.h"
#include "lib/async/pipes.h"
#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "programs/host/bare_machine.h"
#include "protocol/launcher_calls.h"
#include "protocol/tree.h"

namespace carrel::host {
namespace {

using namespace std::chrono_literals;

constexpr auto kTicketInterval = 250ms;
// The daemon pings every five seconds, and gives up well before this.
constexpr auto kLongestSilence = 60s;

Result<std::string> nothing_or(const Result<>& outcome) {
  CARREL_CHECK(outcome);
  return std::string();
}

Result<> check_name(const std::string& name) {
  if (from_hex(name) && !name.empty()) return {};
  return fail(Code::protocol_error, concat(quote(name), " is no name of a disk or a bundle"));
}

// Copies the call's input to `sink`, and closes `sink` when the input ends.
Task<> take_input(std::shared_ptr<Channel> call, std::shared_ptr<WatchedFd> sink) {
  for (bool open = true; open;) {
    const Result<wire::Frame> frame = co_await call->next();
    open = frame && frame->kind == wire::Kind::data;
    if (open) open = co_await write_all(sink.get(), frame->payload);
  }
  sink->close();
}

}  // namespace

Task<> Host::serve(Fd stream) {
  Link::Options options;
  options.role = wire::Role::callee;
  options.trusts_caller = true;
  options.on_call = [this](Call call, wire::Frame frame) {
    loop_.spawn(answer(std::move(call), std::move(frame.payload)));
  };
  options.on_end = [this](const Error& /*cause*/) { changed_.notify(); };
  link_ = Link::start(loop_, std::move(stream), std::move(options));
  loop_.on_termination_signal([this] { link_->end("it was signalled"); });
  while (!link_->ended()) {
    co_await changed_.wait_until(Clock::now() + kTicketInterval);
    if (Clock::now() > link_->last_heard() + kLongestSilence) link_->end("the daemon fell silent");
    if (in_charge_ && read_file(folder_ + "/ticket").value_or("") != ticket_)
      link_->end("the site was taken over");
  }
  while (open_calls_ > 0) co_await changed_.wait();
  if (backend_) co_await backend_->close();
  loop_.forget_signals();
}

Task<> Host::answer(Call call, std::string request) {
  ++open_calls_;
  Result<std::string> reply = fail(Code::protocol_error, "the call is malformed, or out of turn");
  // IdentifySshHost and ClaimStateFolder, the first two alternatives, are valid only before this
  // process has taken charge of the machine. All other calls are valid only after.
  const Result<wire::HostCall> decoded = wire::decode<wire::HostCall>(request);
  if (decoded && in_charge_ == (decoded->index() > 1)) {
    Reply performing = std::visit([&](const auto& each) { return perform(call, each); }, *decoded);
    reply = co_await std::move(performing);
  }
  call->send(reply ? wire::Kind::result : wire::Kind::failure, wire::Stream::in,
             reply ? *reply : wire::encode(reply.error()));
  --open_calls_;
  changed_.notify();
}

std::string Host::path(std::string_view kind, std::string_view name) const {
  return concat(folder_, "/sandboxes/", kind, "/", name);
}

Result<std::shared_ptr<Machine>> Host::machine(uint32_t id) const {
  if (machines_.contains(id)) return machines_.at(id);
  return fail(Code::provider_unavailable, "the sandbox has ended", "try again");
}

Result<std::string> Host::identify(const wire::IdentifySshHost& request) const {
  const std::string file = folder_ + "/site";
  const bool is_rented = !request.name.empty();
  if (!is_rented) CARREL_CHECK(Home(folder_).prepare());
  CARREL_TRY(const Fd naming, lock_file(file + ".lock", 10));
  if (!exists(file) && is_rented && !request.is_new)
    return fail(Code::not_found, "its machine is a blank one");
  if (!exists(file)) CARREL_CHECK(replace_file(file, is_rented ? request.name : random_id(), 0600));
  CARREL_TRY(std::string name, read_file(file, 64));
  if (!is_rented) return name;
  if (name != request.name)
    return fail(Code::conflict, "it leads to a machine that was made for another sandbox",
                concat("each sandbox needs a machine of its own, from an image without ", folder_));
  for (const std::string& each :
       {path(layout::kBundles), path(layout::kScratch), folder_ + "/sockets"})
    CARREL_CHECK(make_directories(each, 0755));
  return name;
}

Host::Reply Host::perform(Call /*call*/, wire::IdentifySshHost request) {
  const auto job = [&] { return identify(request); };
  CARREL_CO_TRY(std::string name, co_await on_own_thread(&loop_, job));
  rented_as_ = request.name;
  co_return name;
}

Result<> Host::claim() {
  ticket_ = random_id();
  CARREL_CHECK(replace_file(folder_ + "/ticket", ticket_, 0600));
  // The launcher shares this lock, so acquiring it means that no earlier sandbox is still running.
  CARREL_TRY(lock_, lock_file(folder_ + "/lock", 20));
  return {};
}

std::vector<std::string> Host::tidy(const std::vector<std::string>& bundles) const {
  const std::string own = name_of(parent_of(sibling_program(wire::kHostPrograms[0]).value_or("")));
  for (const std::string& name : names_in(folder_ + "/programs")) {
    // A folder with this version's name and a dotted suffix is still being uploaded over another
    // connection.
    if (name != own && !name.starts_with(own + "."))
      std::ignore = remove_tree(concat(folder_, "/programs/", name));
  }
  std::vector<std::string> kept;
  for (const std::string& name : names_in(path(layout::kBundles))) {
    const std::string doomed = path(layout::kScratch, random_id());
    if (std::ranges::count(bundles, name) > 0) {
      kept.push_back(name);
    } else if (::rename(path(layout::kBundles, name).c_str(), doomed.c_str()) == 0) {
      std::ignore = remove_tree(doomed);
    }
  }
  return kept;
}

Host::Reply Host::perform(Call /*call*/, wire::ClaimStateFolder request) {
  const auto claiming = [&] { return claim(); };
  CARREL_CO_CHECK(co_await on_own_thread(&loop_, claiming));
  in_charge_ = true;
  if (rented_as_.empty()) {
    backend_.emplace(loop_, local::Settings{.folder = folder_ + "/sandboxes",
                                            .lock = lock_.get(),
                                            .pool_size = request.pool_size});
    const std::set<std::string> disks(request.disks.begin(), request.disks.end());
    co_await backend_->open(disks);
  }
  const auto tidying = [&] { return tidy(request.bundles); };
  co_return wire::encode(co_await on_own_thread(&loop_, tidying));
}

Host::Reply Host::perform(Call call, wire::KeepAlive /*request*/) {
  co_return co_await call->reply();
}

Host::Reply Host::perform(Call call, wire::PutBundle request) {
  CARREL_CO_CHECK(check_name(request.folder));
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  set_nonblocking(pair.ours.get());
  loop_.spawn(take_input(call, std::make_shared<WatchedFd>(loop_, std::move(pair.ours))));
  const auto job = [&]() -> Result<> {
    const Fd source = std::move(pair.theirs);
    const std::string draft = path(layout::kScratch, random_id());
    const AtExit discard([&] { std::ignore = remove_tree(draft); });
    CARREL_CHECK(wire::unpack_tree_from(draft, request.folder, source.get()));
    // A bundle is never verified again, so a power cut must not leave a partial bundle under its
    // final name.
    CARREL_CHECK(sync_file_system(draft));
    const std::string place = path(layout::kBundles, request.folder);
    return ::rename(draft.c_str(), place.c_str()) == 0 || exists(place) ? Result<>()
                                                                        : fail_errno("make", place);
  };
  co_return nothing_or(co_await on_own_thread(&loop_, job));
}

Task<Result<std::unique_ptr<Machine>>> Host::start_machine(wire::StartMachine request) {
  local::LocalSpec spec{.keep = request.keeps_disk ? Keep::keep : Keep::discard,
                        .disk = request.disk,
                        .image = std::make_shared<Image>()};
  for (const auto& [folder, target] : request.bundles) spec.bundles.push_back({folder, target});
  if (shuts_network_) CARREL_CO_CHECK(leave_machine_network());
  if (!backend_)
    co_return co_await BareMachine::start(&loop_, rented_as_, path(layout::kBundles), spec.bundles);
  if (!request.disk.empty()) CARREL_CO_CHECK(check_name(request.disk));
  CARREL_CO_CHECK(backend_->check(Environment{.limits = request.limits}, Image()));
  co_return co_await backend_->start(spec);
}

Host::Reply Host::perform(Call call, wire::StartMachine request) {
  CARREL_CO_TRY(const std::shared_ptr<Machine> started, co_await start_machine(std::move(request)));
  machines_[call->id()] = started;
  const AtExit forget([&] { machines_.erase(call->id()); });

  Fd stream = started->take_stream();
  set_nonblocking(stream.get());
  const auto guest = std::make_shared<WatchedFd>(loop_, std::move(stream));
  call->when_over([guest] { guest->close(); });
  const std::string disk = started->disk();
  const bool open = co_await call->write(wire::Stream::err, disk);
  loop_.spawn(take_input(call, guest));
  if (open) co_await call->write_from(wire::Stream::out, guest.get());
  started->end();
  co_return co_await started->ended();
}

Host::Reply Host::perform(Call /*call*/, wire::KeepDisk request) {
  CARREL_CO_TRY(const auto found, machine(request.machine));
  co_return nothing_or(co_await found->keep_disk());
}

Host::Reply Host::perform(Call /*call*/, wire::EnforceLimits request) {
  CARREL_CO_TRY(const auto found, machine(request.machine));
  if (backend_) CARREL_CO_CHECK(backend_->check(Environment{.limits = request.limits}, Image()));
  co_return nothing_or(co_await found->enforce(request.limits));
}

Host::Reply Host::perform(Call /*call*/, wire::AttachBundle request) {
  CARREL_CO_TRY(const auto found, machine(request.machine));
  co_return nothing_or(co_await found->attach(request.digest, request.target));
}

Host::Reply Host::perform(Call /*call*/, wire::EndMachine request) {
  if (const auto found = machine(request.machine)) (*found)->end();
  co_return std::string();
}

Host::Reply Host::perform(Call /*call*/, wire::RemoveDisk request) {
  if (!backend_) co_return fail(Code::protocol_error, "a rented machine goes as a whole");
  CARREL_CO_CHECK(check_name(request.disk));
  // The daemon may have given up on a machine that is still ending.
  for (const auto& [id, each] : std::map(machines_)) {
    if (each->disk() != request.disk) continue;
    each->end();
    std::ignore = co_await each->ended();
  }
  co_return nothing_or(co_await backend_->disks().remove(request.disk));
}

}  // namespace carrel::host
