#include "model/policy/id_changes.h"

#include <cerrno>
#include <span>
#include <utility>

#include "model/plan/machine.h"

namespace carrel {

std::expected<IdSet, int> changed_ids(const IdSet& now, IdChange change, bool is_privileged) {
  using enum IdChange::Call;
  for (const uint32_t id :
       std::span(change.arguments).first(std::to_underlying(change.call) + 1U)) {
    if (id == IdChange::kUnchanged && change.call != set) continue;
    if (id >= kIdCount) return std::unexpected(EINVAL);
    if (!is_privileged && id != now.real && id != now.effective && id != now.saved)
      return std::unexpected(EPERM);
  }
  const auto [first, second, third] = change.arguments;
  const auto pick = [](uint32_t id, uint32_t old) { return id == IdChange::kUnchanged ? old : id; };
  if (change.call == set)
    return is_privileged ? IdSet{first, first, first} : IdSet{now.real, first, now.saved};
  IdSet next{pick(first, now.real), pick(second, now.effective), now.saved};
  if (change.call == set_three) {
    next.saved = pick(third, now.saved);
  } else if (first != IdChange::kUnchanged || pick(second, now.real) != now.real) {
    next.saved = next.effective;
  }
  return next;
}

}  // namespace carrel
