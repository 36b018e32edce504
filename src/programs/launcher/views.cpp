#include "programs/launcher/views.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>

#include "model/plan/layout.h"
#include "programs/launcher/mount_calls.h"
#include "programs/launcher/steps.h"

namespace carrel::launcher {
namespace {

Result<Fd> mount_second_usr(const ViewPlan& plan, const Fd& sandbox) {
  if (plan.ids.whole_range) {
    if (::setns(sandbox.get(), CLONE_NEWUSER) != 0) return fail_errno("enter the sandbox");
    CARREL_CHECK(perform_all(std::array<Step, 1>{step::BecomeRoot{}}, {}));
  }
  CARREL_CHECK(perform_in_own_namespace(plan.second_usr));
  CARREL_TRY(const Fd top, open_place(AT_FDCWD, std::string(layout::kNewRoot), 0));
  return copy_tree(top);
}

}  // namespace

Result<> change_views(const ViewPlan& plan, const Fd& sandbox) {
  // An ordinary user may copy a mount only in a mount namespace that the sandbox's user owns.
  if (!plan.ids.whole_range && (::setns(sandbox.get(), CLONE_NEWUSER) != 0 ||
                                (!plan.groups.empty() && ::unshare(CLONE_NEWNS) != 0)))
    return fail_errno("enter the sandbox");
  std::vector<Fd> trees;
  for (const step::BindGroup& group : plan.groups) {
    CARREL_TRY(const Fd source, open_place(AT_FDCWD, group.source, 0));
    CARREL_TRY(trees.emplace_back(), copy_tree(source));
    CARREL_CHECK(restrict_tree(trees.back(),
                               MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, nullptr));
  }
  CARREL_TRY(const Fd usr, plan.second_usr.empty() ? Fd() : mount_second_usr(plan, sandbox));
  if (::setns(sandbox.get(), CLONE_NEWNS) != 0) return fail_errno("enter the sandbox");
  for (size_t i = 0; i < trees.size(); ++i) {
    // Java reads the first mount that it finds, and not the visible one.
    ::umount2(plan.groups[i].target.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
    CARREL_TRY(const Fd place, open_place(AT_FDCWD, plan.groups[i].target, RESOLVE_NO_SYMLINKS));
    CARREL_CHECK(attach_tree(trees[i], place));
  }
  if (!usr) return plan.renews_usr ? remount("/usr") : Result<>();
  CARREL_TRY(const Fd place, open_place(AT_FDCWD, "/usr", RESOLVE_NO_SYMLINKS));
  return attach_tree(usr, place);
}

}  // namespace carrel::launcher
