#include "sandbox/live_changes.h"

#include "lib/base/files.h"

namespace carrel {

wire::ChangesCall changes_call(wire::ChangesCall::Action action, const Boundary& boundary) {
  wire::ChangesCall call{.action = action, .environment_file = boundary.file};
  for (const HostMount& mount : boundary.mounts) {
    for (const Guard& guard : mount.guards) {
      if (guard.hides) call.hidden.push_back(resolve_against(mount.target, guard.path));
    }
  }
  return call;
}

bool has_review_mount(const SandboxHandle& sandbox) {
  return has_mount(sandbox.enforcer().in_force().mounts, MountMode::review);
}

Task<Result<wire::ChangeReport>> read_changes(const SandboxHandle* sandbox,
                                              wire::ChangesCall::Action form,
                                              std::vector<std::string> paths) {
  wire::ChangesCall call = changes_call(form, sandbox->enforcer().in_force());
  call.paths = std::move(paths);
  return sandbox->guest()->machine().on_changes(std::move(call));
}

Task<Result<>> save_checkpoint(const SandboxHandle* sandbox) {
  const wire::ChangesCall call{.action = wire::ChangesCall::Action::checkpoint};
  Result<wire::ChangeReport> saved = co_await sandbox->enforcer().overlay_sync().while_frozen(call);
  if (saved) co_return Result<>();
  saved.error().message.insert(0, "the files could not be kept for `carrel undo`: ");
  co_return std::unexpected(saved.error());
}

}  // namespace carrel
