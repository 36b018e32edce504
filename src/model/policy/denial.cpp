#include "model/policy/denial.h"

#include <algorithm>

#include <array>
#include "lib/address/address.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/policy/allow_entries.h"
#include "model/policy/mounts.h"
#include "model/policy/network.h"

namespace carrel {
namespace {

constexpr size_t kMostRemarks = 10;

bool approval_covers(std::string_view approved, const Denial& denial) {
  if (denial.kind == DenialKind::tool) return false;
  if (denial.kind == DenialKind::path)
    return is_within(plain_path(denial.target), plain_path(approved));
  Network widened;
  if (!add_allowed(widened, approved)) return false;
  if (names_requests(denial.target)) {
    const Result<RequestRule> asked = parse_allowed_requests(denial.target);
    const Address place = asked ? Address{asked->host.host, asked->host.ports().back()} : Address();
    // Allowing a whole host does not lift the environment's rules for it.
    return allows(widened.allow, place) &&
           (!widened.rules.empty() || denial.remedy.starts_with('@')) &&
           allows_request(widened, place, asked->requests.methods.front(),
                          asked->requests.paths.front());
  }
  const Result<HostRule> denied = parse_host_rule(denial.target);
  if (!denied || denial.target == approved) return denial.target == approved;
  // A look-up has no port, so an approval of any port covers it. A request without one is for ports
  // 80 and 443.
  if (denied->port == 0 && !denial.was_requested) return allows_lookup(widened.allow, denied->host);
  return std::ranges::all_of(
      denied->ports(), [&](uint16_t port) { return allows(widened.allow, {denied->host, port}); });
}

}  // namespace

std::string_view denial_kind_name(DenialKind kind) {
  constexpr std::array kNames{"network", "path", "tool"};
  return kNames.at(static_cast<size_t>(kind));
}

Result<DenialKind> parse_denial_kind(std::string_view name) {
  for (const DenialKind kind : {DenialKind::network, DenialKind::path, DenialKind::tool}) {
    if (name == denial_kind_name(kind)) return kind;
  }
  return fail(Code::invalid_request, concat("there is no kind ", quote(name)),
              "use 'network' or 'path'");
}

bool Denials::add(const Denial& denial, size_t limit) {
  size_t alike = 0;
  for (Denial& known : listed) {
    if (known.quiet != denial.quiet) continue;
    ++alike;
    if (known.kind != denial.kind || known.target != denial.target ||
        known.subject != denial.subject)
      continue;
    known.count += denial.count;
    known.was_requested = known.was_requested || denial.was_requested;
    return std::exchange(known.resolved, false);
  }
  if (alike >= limit) {
    unlisted += denial.count;
    unlisted_block = unlisted_block || !denial.quiet;
    return false;
  }
  listed.push_back(denial);
  return true;
}

void Denials::resolve(DenialKind kind, std::string_view target,
                      std::span<const std::string> still_shut) {
  for (Denial& denial : listed) {
    const auto holds_it = [&](const std::string& path) { return is_within(denial.target, path); };
    if (denial.kind == kind && approval_covers(target, denial) &&
        std::ranges::none_of(still_shut, holds_it))
      denial.resolved = true;
  }
}

void Denials::unresolve(DenialKind kind, std::string_view target) {
  for (Denial& denial : listed) {
    if (denial.kind == kind && approval_covers(target, denial)) denial.resolved = false;
  }
}

void Denials::resolve_call(std::string_view tool, std::string_view subject) {
  for (Denial& denial : listed) {
    if (denial.kind == DenialKind::tool && denial.target == tool && denial.subject == subject)
      denial.resolved = true;
  }
}

bool Denials::blocks() const {
  return unlisted_block || std::ranges::any_of(listed, &Denial::blocks);
}

std::vector<std::string> Denials::remarks() const {
  std::vector<std::string> lines;
  uint64_t more = unlisted_block ? unlisted : 0;
  for (const Denial& denial : listed) {
    if (!denial.blocks()) continue;
    if (lines.size() == kMostRemarks) {
      more += denial.count;
    } else {
      lines.push_back(concat("blocked: ", denial_kind_name(denial.kind), " ",
                             printable(denial.target), ": ", denial.remedy));
    }
  }
  if (more > 0) lines.push_back(concat("blocked: and ", more, " more attempts"));
  std::ranges::copy_n(failures.begin(), std::min<ptrdiff_t>(std::ssize(failures), 3),
                      std::back_inserter(lines));
  return lines;
}

}  // namespace carrel
