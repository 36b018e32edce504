#pragma once

#include "model/conversation/description.h"
#include "services/conversations/booking_terms.h"
#include "services/conversations/budgets.h"

namespace carrel {

// The only way to a sandbox, for every frontend. Each call checks the caller's authority itself,
// and `who` must outlive the call. A call fails with owned_by() if another daemon has the
// conversation.
class Conversations {
 public:
  struct Parts {
    BookingIndex& bookings;
    const LiveSandboxes& live;
    ConversationRegistry& registry;
    SpecResolver& resolver;
    SandboxFactory& factory;
    Lifecycle& lifecycle;
    BookingTerms& terms;
    const ConversationSignals& signals;
    Budgets& budgets;
    Setups& setups;
    ServiceStarter& starter;
  };
  Conversations(const ConversationDependencies& deps, const Parts& parts);

  enum class Use : uint8_t {
    shell,
    // For a tool, whose own grant the gateway has checked.
    tool,
  };
  // Checks the whole target, and only then finds, wakes or makes its sandbox. A throwaway lasts
  // until the caller drops the handle, and a conversation is busy until then.
  Task<Result<std::shared_ptr<SandboxHandle>>> acquire(Who who, Target target,
                                                       Use use = Use::shell);
  // Undoes an acquire() for a tool that was then refused, if the sandbox was started for that call
  // and has served nobody else.
  Task<> take_back(std::shared_ptr<SandboxHandle> sandbox);
  // A further handle, for a caller who has the sandbox from an earlier acquire(), or is inside it.
  std::shared_ptr<SandboxHandle> revisit(Principal principal, const ConversationKey& key,
                                         std::shared_ptr<LiveSandbox> guest) {
    return parts_.registry.open_handle(std::move(principal), key, std::move(guest));
  }
  // Returns null unless the conversation is running. The handle does not keep the conversation
  // awake.
  Task<Result<std::shared_ptr<SandboxHandle>>> peek(Who who, std::string id);

  // Counts as a use of a running conversation, and returns how long that may now be idle before it
  // sleeps.
  Task<Result<std::chrono::milliseconds>> keep_awake(Who who, std::string id);

  enum class Look : uint8_t {
    no_further,
    // Makes sure that the sources of the mounts are there.
    at_sources,
    at_bundles,
  };
  // Makes the same checks as acquire(), and says what it would give, without starting a sandbox.
  Task<Result<SandboxFacts>> describe(Who who, Target target, Look look = Look::no_further);
  SandboxFacts describe(const Authority& who, const LiveSandbox& guest,
                        const ConversationKey& key) const;

  struct Made {
    ConversationView view;
    bool is_new = false;
  };
  // Creates the conversation if it does not exist, without starting a sandbox.
  Task<Result<Made>> make(Who who, std::string id, EnvironmentChoice environment);
  Task<Result<ConversationView>> find(Who who, std::string id);
  // The key of an existing conversation, if the caller has the grant `shell`.
  Task<Result<ConversationKey>> key_for_shell(Who who, std::string id);
  // Those of its running sandbox, or else those that its next one gets.
  Task<Result<Limits>> limits(Who who, std::string id);
  struct Listing {
    // The list starts after this key. Its tenant is used only with `in_all_tenants`, which needs an
    // admin.
    ConversationKey after;
    size_t limit = SIZE_MAX;
    bool in_all_tenants = false;
    // Filters. An empty filter matches every conversation.
    std::string state;
    std::string environment;
    std::string part_of_id;
  };
  // Sorted by tenant and id. Fewer than `limit` results mean that there are no more.
  Task<Result<std::vector<ConversationView>>> list(Who who, Listing listing);
  Task<Result<std::vector<AuditEvent>>> events(Who who, std::string id, EventRange range);
  Task<Result<Denials>> denials(Who who, std::string id);
  Task<Result<std::vector<ConnectionCount>>> connections(Who who, std::string id);

  Task<Result<ConversationView>> sleep(Who who, std::string id);
  // Without `force`, this and remove() fail if a review mount has changes that are not applied.
  Task<Result<ConversationView>> reset(Who who, std::string id, bool force);
  // Ends the conversation's processes, and deletes its files, snapshots and history.
  Task<Result<>> remove(Who who, std::string id, bool force);
  // Fails as remove() would without `force`.
  Task<Result<>> check_removal(Who who, std::string id);
  // Puts an approved addition in force, and stores it. Only Approvals calls this, having checked
  // the authority.
  Task<Result<>> widen(std::shared_ptr<SandboxHandle> sandbox, Addition approved);

  const Environments& environments() const { return deps_.environments; }

 private:
  Task<Result<std::shared_ptr<SandboxHandle>>> open_sandbox(Who who, Target target, Use use);
  Task<Result<std::shared_ptr<SandboxHandle>>> start_throwaway(Principal principal,
                                                               const ResolvedSpec* spec,
                                                               std::string label);
  // Without `force`, fails if a review mount has changes that are not applied.
  Task<Result<ConversationLock>> lock_for_deletion(Who who, std::string id, bool force);
  // Puts a revision's network rules in force in every sandbox of its environment.
  Task<> apply_revision(std::shared_ptr<const Environment> revision);

  const ConversationDependencies& deps_;
  Parts parts_;
  db::ConversationQueries queries_;
};

}  // namespace carrel
