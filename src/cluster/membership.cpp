#include "cluster/membership.h"

#include "lib/async/log.h"
#include "lib/base/text.h"

namespace carrel::cluster {

namespace {

constexpr int kRenewalsInLease = 5;
// How many other nodes place() compares with this node.
constexpr size_t kNodesCompared = 2;

}  // namespace

Membership::Membership(Loop& loop, db::Executor& database, Node alone,
                       std::optional<Admission> admission)
    : loop_(loop),
      queries_(database),
      self_(admission ? admission->node : std::move(alone)),
      admission_(std::move(admission)),
      peers_(loop),
      catching_up_(loop),
      changed_(loop) {
  if (!admission_) return;
  peers_.trust(admission_->as_client);
  good_until_ = admission_->asked + (lease() - (lease() / kRenewalsInLease));
  renewer_.emplace(loop);
}

Task<Result<>> Membership::open(Listener listener) {
  listener_ = std::move(listener);
  if (!is_shared()) co_return Result<>();
  CARREL_CO_TRY(const auto newest, co_await queries_.changes_after(-1));
  last_change_ = newest.at(0).number;
  keeping_.emplace(loop_, keep_lease());
  co_return Result<>();
}

Result<> Membership::check_lease() const {
  if (!is_shared() || Clock::now() < good_until_) return {};
  return node_unavailable(concat("the node ", quote(self_.name),
                                 " could not renew its lease, and holds its sandboxes still"));
}

Task<Result<>> Membership::renew_once(int64_t lease_ms) {
  Admission& admission = admission_.value();
  const Clock::time_point asked = Clock::now();
  self_.sandboxes = static_cast<int64_t>(listener_.count_sandboxes());
  const Node self = self_;
  const auto renewing = [&] {
    return db::renew(*admission.connection, admission.epoch, self, lease_ms);
  };
  CARREL_CO_TRY(const auto state, co_await renewer_.value().run(renewing));
  if (!state) {
    is_deposed_ = true;
    good_until_ = {};
    log_error("this node was taken for lost, and starts afresh");
    listener_.deposed();
    co_return Result<>();
  }
  if (lease_ms == 0) co_return Result<>();
  if (!check_lease()) in_touch_since_ = Clock::now();
  good_until_ = asked + (lease() - (lease() / kRenewalsInLease));
  listener_.renewed();
  if (state == Node::State::draining && self_.state == Node::State::ready)
    listener_.asked_to_drain();
  const auto listing = [&] { return db::select_nodes(*admission.connection, "", {}); };
  CARREL_CO_TRY(known_, co_await renewer_.value().run(listing));
  peers_.check(known_);
  co_return Result<>();
}

Task<> Membership::keep_lease() {
  for (std::string last_error; !is_leaving_ && !is_deposed_;) {
    const Node::State told = self_.state;
    const Result<> renewed = co_await renew_once(lease() / std::chrono::milliseconds(1));
    if (!renewed) in_touch_since_ = Clock::now();
    if (const std::string now = renewed ? "" : renewed.error().message;
        std::exchange(last_error, now) != now)
      renewed ? log_info("renewed the lease again")
              : log_error("could not renew the lease: " + now);
    if (!is_leaving_ && told == self_.state)
      co_await changed_.wait_until(Clock::now() +
                                   (lease() / (renewed ? kRenewalsInLease : 4 * kRenewalsInLease)));
  }
}

void Membership::begin_draining() {
  self_.state = Node::State::draining;
  changed_.notify();
}

Task<> Membership::leave() {
  is_leaving_ = true;
  changed_.notify();
  if (!keeping_) co_return;
  co_await keeping_->join();
  self_.state = Node::State::stopped;
  if (!is_deposed_) std::ignore = co_await renew_once(0);
  peers_.check({});
}

Task<Result<>> Membership::catch_up() {
  if (!is_shared()) co_return Result<>();
  CARREL_CO_TRY(const std::vector<db::Change> changes,
                co_await queries_.changes_after(last_change_));
  if (changes.empty()) co_return Result<>();
  const Mutex::Lock lock = co_await catching_up_.lock();
  for (const db::Change& change : changes) {
    if (change.number <= last_change_) continue;
    // A gap means that this node was away for longer than changes are kept.
    if (change.number > last_change_ + 1) listener_.deposed();
    if (!change.is_own) CARREL_CO_CHECK(co_await listener_.changed(change));
    last_change_ = change.number;
  }
  co_return Result<>();
}

Task<Result<std::vector<Node>>> Membership::nodes() {
  self_.sandboxes = static_cast<int64_t>(listener_.count_sandboxes());
  if (!is_shared()) co_return std::vector(1, self_);
  CARREL_CO_TRY(std::vector<Node> all, co_await queries_.list_nodes());
  for (Node& each : all) {
    if (each.id == self_.id) each.sandboxes = self_.sandboxes;
  }
  co_return all;
}

Task<Result<std::vector<Node>>> Membership::others() {
  CARREL_CO_TRY(std::vector<Node> all, co_await nodes());
  std::erase_if(all, [this](const Node& each) { return !each.is_live || each.id == self_.id; });
  co_return all;
}

Task<Result<Node>> Membership::place() {
  static std::minstd_rand random(std::random_device{}());
  self_.sandboxes = static_cast<int64_t>(listener_.count_sandboxes());
  for (std::set<std::string> passed_over{self_.id};;) {
    std::vector<const Node*> few;
    for (const Node& each : known_) {
      if (each.takes_work() && !passed_over.contains(each.id)) few.push_back(&each);
    }
    std::ranges::shuffle(few, random);
    few.resize(std::min(few.size(), kNodesCompared));
    few.insert(few.begin(), &self_);
    const Node* best = least_loaded(few);
    if (best == nullptr) co_return node_unavailable("no node takes new conversations now");
    if (best == &self_) co_return self_;
    // Count the new sandbox at once, or a burst of conversations would all go to that node before
    // the next renewal.
    ++std::ranges::find(known_, best->id, &Node::id)->sandboxes;
    Node chosen = *best;
    const auto socket = co_await peers_.connect(chosen.address);
    if (socket) peers_.keep(chosen.address, *socket);
    if (socket) co_return chosen;
    passed_over.insert(chosen.id);
  }
}

Task<Result<Node>> Membership::drain(const Authority* who, std::string name) {
  CARREL_CO_CHECK(require_admin(*who, "drain a node"));
  if (!is_shared())
    co_return fail(Code::invalid_request,
                   "this daemon is in no cluster, so its conversations have nowhere to go",
                   "use `carrel stop`");
  CARREL_CO_TRY(std::vector<Node> found, co_await nodes());
  std::erase_if(found, [&](const Node& each) {
    return !each.is_live ||
           (name.empty() ? each.id != self_.id : each.name != name && each.id != name);
  });
  if (found.size() != 1)
    co_return fail(found.empty() ? Code::not_found : Code::conflict,
                   concat(found.empty() ? "no running node has" : "several nodes have",
                          " the name ", quote(name)),
                   "`carrel nodes` lists them, with their ids");
  CARREL_CO_CHECK(co_await queries_.ask_to_drain(found.front().id));
  changed_.notify();
  found.front().state = Node::State::draining;
  co_return found.front();
}

}  // namespace carrel::cluster
