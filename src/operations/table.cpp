#include "operations/table.h"

#include <algorithm>
#include <array>

#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"

namespace carrel::operations {
namespace {

using Type = Parameter::Type;

constexpr auto kForkFields = std::to_array<Parameter>({
    {"id", Type::string, true, "The new conversation's id."},
    {"snapshot", Type::string, false, "Copy this snapshot, and not the files as they are now."},
});

constexpr auto kSnapshotFields =
    std::to_array<Parameter>({{"name", Type::string, false, "By default, one is made up."}});

constexpr auto kResetFields = std::to_array<Parameter>({kGiveUpChanges});

constexpr auto kChangesQuery = std::to_array<Parameter>(
    {{"path", Type::string, false,
      "Only this file or folder: from the top of the mount, or absolute in the sandbox."}});

constexpr auto kPatchQuery =
    std::to_array<Parameter>({kChangesQuery[0],
                              {"readable", Type::boolean, false,
                               "For a person, and not for git: control characters are escaped, and "
                               "binary files and those over 4 MiB are only named."}});

constexpr Parameter kPaths{
    "paths", Type::string_list, false,
    "Only these files or folders: from the top of the mount, or absolute in the sandbox."};
constexpr auto kDiscardFields = std::to_array<Parameter>({kPaths});
constexpr auto kApplyFields = std::to_array<Parameter>({
    kPaths,
    {"branch", Type::string, false,
     "Make this branch of the commits and the changes, and leave the working tree alone."},
    {"force", Type::boolean, false, "In a conflict, take the sandbox's version."},
});

constexpr auto kNoticesQuery = std::to_array<Parameter>(
    {{"audience", Type::string, false, "`user` or `model`. Default: both."}});

constexpr auto kAllowFields = std::to_array<Parameter>({
    {"target", Type::string, true,
     "HOST[:PORT], a preset, METHOD HOST/PATH, or a path in a mount, which has a slash or starts "
     "with a dot."},
    {"remove", Type::boolean, false, "Take back what was allowed, or a mount that was added."},
});
constexpr auto kSecretFields =
    std::to_array<Parameter>({{"value", Parameter::Type::string, true, "No route gives it back."}});

constexpr auto kCommitFields =
    std::to_array<Parameter>({{"name", Type::string, true, "The new image's name."}});

constexpr auto kPruneFields = std::to_array<Parameter>({
    {"idle", Type::string, true, "How long a conversation must have been idle, such as `30d`."},
    {"yes", Type::boolean, false, "Delete the files. Without it, they are only listed."},
});

Result<> check_idle(const Texts& texts) {
  CARREL_CHECK(parse_idle_time(text_named(texts, "idle").value_or("")));
  return {};
}

Result<> check_audience(const Texts& texts) {
  if (const auto audience = text_named(texts, "audience")) CARREL_CHECK(parse_audience(*audience));
  return {};
}

Result<> check_copy_id(const Texts& texts) {
  CARREL_CHECK(ConversationId::parse(text_named(texts, "id").value()));
  return {};
}

Result<> check_image_name(const Texts& texts) {
  CARREL_CHECK(new_image_name(text_named(texts, "name").value()));
  return {};
}

constexpr auto kTurnOperations = std::to_array<Operation>({
    {.id = "cancelTurn",
     .method = "POST",
     .path = "/v1/conversations/{id}/turns/{turn}/cancel",
     .summary = "End a turn that runs or is paused, with its commands.",
     .needs = Needs::shell,
     .gives = "Outcome",
     .command = {.name = "cancel",
                 .summary = "End a conversation's turn that runs or is paused",
                 .usage = "ID [TURN]",
                 .operands = "{id} {turn}",
                 .details = R"(
Prints its status. A turn that had ended already stays as it was.

Example:
  carrel cancel fix
)"}},
    {.id = "listHarnesses",
     .method = "GET",
     .path = "/v1/harnesses",
     .summary = "List the harnesses, and whether each is installed.",
     .gives = "HarnessList",
     .list = "harnesses",
     .order = "name",
     .command = {.name = "harness ls",
                 .summary = "List the harnesses, and whether each is installed",
                 .details = R"(
Example:
  carrel harness ls
)"}},
    {.id = "deleteHarness",
     .method = "DELETE",
     .path = "/v1/harnesses/{name}",
     .summary = "Remove a harness. Running sandboxes keep it.",
     .needs = Needs::admin,
     .status = 204,
     .command = {.name = "harness rm",
                 .summary = "Remove a harness; running sandboxes keep it",
                 .usage = "NAME",
                 .operands = "{name}",
                 .details = R"(
Example:
  carrel harness rm codex
)"}},
});

constexpr auto kReviewOperations = std::to_array<Operation>({
    {.id = "listChanges",
     .method = "GET",
     .path = "/v1/conversations/{id}/changes",
     .summary = "List what it has changed in its review mounts, without waking it.",
     .needs = Needs::shell,
     .query = kChangesQuery,
     .gives = "CountedChangeList",
     .list = "changes",
     .command = {.name = "diff",
                 .summary = "Show what a conversation has changed in its review mounts",
                 .usage = "ID [PATH...]",
                 .operands = "{id} path",
                 .options = "stat",
                 .details = R"(
Prints a patch that `git apply` takes. A PATH starts at the top of the mount. Files that git ignores
are only counted, unless a PATH names them.

Examples:
  carrel diff fix
  carrel diff fix --stat
  carrel diff fix src/main.c
)"}},
    {.id = "getPatch",
     .method = "GET",
     .path = "/v1/conversations/{id}/changes/patch",
     .summary = "Get those changes as a patch that `git apply` takes.",
     .needs = Needs::shell,
     .query = kPatchQuery,
     .gives = "text/x-diff"},
    {.id = "applyChanges",
     .method = "POST",
     .path = "/v1/conversations/{id}/changes/apply",
     .summary = "Write its changes to the host's files, all or nothing, or make a branch of them.",
     .needs = Needs::admin,
     .fields = kApplyFields,
     .gives = "Applied",
     .command = {.name = "apply",
                 .summary = "Write a conversation's changes to your files, or to a new branch",
                 .usage = "ID [PATH...]",
                 .operands = "{id} paths",
                 .options = "branch force",
                 .details = R"(
All or nothing. A file that you have changed too is merged, or else is a conflict, which --force
settles for the sandbox's version. Ignored and sensitive files go only if a PATH names them, and
nothing in .git ever does. The sandbox's processes are ended, except with --branch.

Examples:
  carrel apply fix
  carrel apply fix .envrc
  carrel apply fix --branch fix-tests
)"}},
    {.id = "discardChanges",
     .method = "POST",
     .path = "/v1/conversations/{id}/changes/discard",
     .summary = "Drop its changes, and list those that were dropped.",
     .needs = Needs::shell,
     .fields = kDiscardFields,
     .gives = "ChangeList",
     .list = "changes",
     .command = {.name = "discard",
                 .summary = "Drop a conversation's changes to its review mounts",
                 .usage = "ID [PATH...]",
                 .operands = "{id} paths",
                 .details = R"(
Without a PATH, its commits and its ignored files go too. The sandbox's processes are ended.

Example:
  carrel discard fix package-lock.json
)"}},
    {.id = "undoTurn",
     .method = "POST",
     .path = "/v1/conversations/{id}/changes/undo",
     .summary =
         "Put its review mounts back to before the last turn, and list the changes that are left.",
     .needs = Needs::shell,
     .gives = "ChangeList",
     .list = "changes",
     .command = {.name = "undo",
                 .summary = "Put a conversation's review mounts back to before its last turn",
                 .usage = "ID",
                 .operands = "{id}",
                 .details = R"(
Repeat it for earlier turns. The sandbox's processes are ended, and the model is told.

Example:
  carrel undo fix
)"}},
});

constexpr auto kConversationOperations = std::to_array<Operation>({
    {.id = "getConversation",
     .method = "GET",
     .path = "/v1/conversations/{id}",
     .summary = "Show a conversation, without waking it.",
     .gives = "ConversationDetail",
     .command = {.name = "show",
                 .summary = "Show one conversation, without waking it",
                 .usage = "ID",
                 .operands = "{id}",
                 .details = R"(
Example:
  carrel show build
)"}},
    {.id = "listJobs",
     .method = "GET",
     .path = "/v1/conversations/{id}/jobs",
     .summary = "List its newest jobs and terminals, without waking it.",
     .needs = Needs::shell,
     .gives = "JobList",
     .list = "jobs",
     .command = {.name = "jobs",
                 .summary = "List a conversation's jobs, agents and shells",
                 .usage = "ID",
                 .operands = "{id}",
                 .details = R"(
A job that is `lost` ended with its sandbox.

Example:
  carrel jobs .
)"}},
    {.id = "stopJob",
     .method = "POST",
     .path = "/v1/conversations/{id}/jobs/{job}/stop",
     .summary = "End a job or a terminal, and wait for that.",
     .needs = Needs::shell,
     .gives = "Job",
     .command = {.name = "kill",
                 .summary = "End a job, an agent or a shell",
                 .usage = "ID JOB",
                 .operands = "{id} {job}",
                 .details = R"(
It gets SIGTERM, or on a terminal SIGHUP, and after three seconds SIGKILL.

Example:
  carrel kill . 5f0c2a9d
)"}},
    {.id = "listNotices",
     .method = "GET",
     .path = "/v1/conversations/{id}/notices",
     .summary = "Read the pending notices. This consumes none.",
     .query = kNoticesQuery,
     .gives = "NoticeList",
     .list = "notices",
     .command = {.name = "notices",
                 .summary = "Show what a conversation has lost and not yet been told of",
                 .usage = "ID",
                 .operands = "{id}",
                 .options = "audience",
                 .check = check_audience,
                 .details = R"(
Reading consumes nothing: the next call still delivers them.

Example:
  carrel notices build --audience model
)"}},
    {.id = "sleep",
     .method = "POST",
     .path = "/v1/conversations/{id}/sleep",
     .summary = "End its processes, and keep its files.",
     .needs = Needs::shell,
     .gives = "Conversation",
     .command = {.name = "sleep",
                 .summary = "End a conversation's processes, and keep its files",
                 .usage = "ID",
                 .operands = "{id}",
                 .details = R"(
Example:
  carrel sleep build
)"}},
    {.id = "reset",
     .method = "POST",
     .path = "/v1/conversations/{id}/reset",
     .summary = "Delete its files, and keep the conversation.",
     .needs = Needs::shell,
     .gives_up_files = true,
     .fields = kResetFields,
     .gives = "Conversation",
     .command = {.name = "reset",
                 .summary = "Delete a conversation's files, and keep the conversation",
                 .usage = "ID",
                 .operands = "{id}",
                 .options = "force",
                 .details = R"(
Example:
  carrel reset build
)"}},
    {.id = "fork",
     .method = "POST",
     .path = "/v1/conversations/{id}/fork",
     .summary = "Make a new conversation with a copy of its files.",
     .needs = Needs::shell,
     .fields = kForkFields,
     .status = 201,
     .gives = "CopiedConversation",
     .command = {.name = "fork",
                 .summary = "Make a new conversation with a copy of another's files",
                 .usage = "ID NEW",
                 .operands = "{id} id",
                 .options = "snapshot",
                 .check = check_copy_id,
                 .details = R"(
Examples:
  carrel fork build experiment
  carrel fork build retry --snapshot before-upgrade
)"}},
    {.id = "createSnapshot",
     .method = "POST",
     .path = "/v1/conversations/{id}/snapshots",
     .summary = "Copy its files as they are at one moment.",
     .needs = Needs::shell,
     .fields = kSnapshotFields,
     .status = 201,
     .gives = "NewSnapshot",
     .command = {.name = "snapshot create",
                 .summary = "Copy a conversation's files as they are at this moment",
                 .usage = "ID [NAME]",
                 .operands = "{id} name",
                 .details = R"(
Its processes stand still during the copy, and then go on. Prints the name.
Example:
  carrel snapshot create build before-upgrade
)"}},
    {.id = "listSnapshots",
     .method = "GET",
     .path = "/v1/conversations/{id}/snapshots",
     .summary = "List its snapshots.",
     .gives = "SnapshotList",
     .list = "snapshots",
     .order = "created name",
     .command = {.name = "snapshot ls",
                 .summary = "List a conversation's snapshots",
                 .usage = "ID",
                 .operands = "{id}",
                 .details = R"(
Example:
  carrel snapshot ls build
)"}},
    {.id = "restoreSnapshot",
     .method = "POST",
     .path = "/v1/conversations/{id}/snapshots/{name}/restore",
     .summary = "End its processes, and replace its files with the snapshot's.",
     .needs = Needs::shell,
     .gives = "CopiedConversation",
     .command = {.name = "snapshot restore",
                 .summary = "End its processes, and replace its files with a snapshot's",
                 .usage = "ID NAME",
                 .operands = "{id} {name}",
                 .details = R"(
Example:
  carrel snapshot restore build before-upgrade
)"}},
    {.id = "deleteSnapshot",
     .method = "DELETE",
     .path = "/v1/conversations/{id}/snapshots/{name}",
     .summary = "Delete a snapshot.",
     .needs = Needs::shell,
     .status = 204,
     .command = {.name = "snapshot rm",
                 .summary = "Delete a snapshot",
                 .usage = "ID NAME",
                 .operands = "{id} {name}",
                 .details = R"(
Example:
  carrel snapshot rm build before-upgrade
)"}},
});

constexpr auto kBoundaryOperations = std::to_array<Operation>({
    {.id = "allow",
     .method = "POST",
     .path = "/v1/conversations/{id}/allow",
     .summary = "Let it reach a host or a path from now on, or take that back.",
     .needs = Needs::admin,
     .fields = kAllowFields,
     .gives = "Allowed",
     .command = {.name = "allow",
                 .summary = "Let a conversation reach a host or a path, while it runs",
                 .usage = "ID TARGET",
                 .operands = "{id} target",
                 .options = "remove",
                 .details = R"(
TARGET is HOST[:PORT], a preset such as @npm, 'METHOD HOST/PATH', or a read-only, protected or hidden
path in a mount. A path has a slash or starts with a dot, and a relative one starts at the top of the
project. --remove also takes away a mount that a flag has added. For a path or a mount, it restarts
the sandbox.

Examples:
  carrel allow . @npm
  carrel allow . 'POST api.github.com/repos/me/app/issues'
  carrel allow . .env
  carrel allow . @npm --remove
)"}},
    {.id = "listDenials",
     .method = "GET",
     .path = "/v1/conversations/{id}/denials",
     .summary = "List what the boundary has denied, and whether an approval has resolved it.",
     .needs = Needs::shell,
     .gives = "DenialList",
     .list = "denials",
     .command = {.name = "denials",
                 .summary = "List what a conversation's boundary has denied",
                 .usage = "ID",
                 .operands = "{id}",
                 .details = R"(
Example:
  carrel denials build
)"}},
    {.id = "listConnections",
     .method = "GET",
     .path = "/v1/conversations/{id}/connections",
     .summary = "List the hosts that its sandboxes have reached, with counts and bytes.",
     .needs = Needs::shell,
     .gives = "ConnectionList",
     .list = "connections",
     .command = {.name = "connections",
                 .summary = "List the hosts that a conversation has reached",
                 .usage = "ID",
                 .operands = "{id}",
                 .options = "suggest",
                 .details = R"(
A target without a port is a name whose records were looked up. FAILED counts the attempts that were
allowed and got no connection.

Examples:
  carrel connections build
  carrel connections build --suggest >agent.toml
)"}},
    {.id = "listApprovals",
     .method = "GET",
     .path = "/v1/approvals",
     .summary = "List the requests that wait. An admin gets those of every tenant.",
     .gives = "ApprovalList",
     .list = "approvals",
     .order = "created id",
     .command = {.name = "approvals",
                 .summary = "List the agents' requests that wait for an answer",
                 .details = R"(
REASON is the agent's own words.

Example:
  carrel approvals
)"}},
    {.id = "getApproval",
     .method = "GET",
     .path = "/v1/approvals/{approval}",
     .summary = "Show a request that waits, or was settled lately.",
     .gives = "Approval"},
    {.id = "approve",
     .method = "POST",
     .path = "/v1/approvals/{approval}/approve",
     .summary = "Approve a request. The sandbox has the access when this returns.",
     .needs = Needs::admin,
     .gives = "Approval",
     .command = {.name = "approve",
                 .summary = "Allow a request's target in that conversation, or one call of a tool",
                 .usage = "REQUEST",
                 .operands = "{approval}",
                 .details = R"(
Example:
  carrel approve 5f0c2a9d41b7e683
)"}},
    {.id = "deny",
     .method = "POST",
     .path = "/v1/approvals/{approval}/deny",
     .summary = "Deny a request.",
     .gives = "Approval",
     .command = {.name = "deny",
                 .summary = "Deny a request",
                 .usage = "REQUEST",
                 .operands = "{approval}",
                 .details = R"(
Example:
  carrel deny 5f0c2a9d41b7e683
)"}},
    {.id = "putSecret",
     .method = "PUT",
     .path = "/v1/secrets/{name}",
     .summary = "Store a secret, or replace it.",
     .needs = Needs::admin,
     .fields = kSecretFields,
     .gives = "Secret"},
    {.id = "listSecrets",
     .method = "GET",
     .path = "/v1/secrets",
     .summary = "List the secrets, without their values.",
     .needs = Needs::admin,
     .gives = "SecretList",
     .list = "secrets",
     .order = "name",
     .command = {.name = "secret ls",
                 .summary = "List secrets, without their values",
                 .details = R"(
Example:
  carrel secret ls
)"}},
    {.id = "deleteSecret",
     .method = "DELETE",
     .path = "/v1/secrets/{name}",
     .summary = "Delete a secret.",
     .needs = Needs::admin,
     .status = 204,
     .command = {.name = "secret rm",
                 .summary = "Delete a secret",
                 .usage = "NAME",
                 .operands = "{name}",
                 .details = R"(
Example:
  carrel secret rm github
)"}},
});

constexpr auto kContentOperations = std::to_array<Operation>({
    {.id = "listEnvironments",
     .method = "GET",
     .path = "/v1/environments",
     .summary = "List the environments that this token may use.",
     .gives = "EnvironmentList",
     .list = "environments",
     .order = "name",
     .command = {.name = "env ls", .summary = "List stored environments", .details = R"(
Example:
  carrel env ls
)"}},
    {.id = "deleteEnvironment",
     .method = "DELETE",
     .path = "/v1/environments/{name}",
     .summary = "Delete an environment that no conversation has.",
     .needs = Needs::admin,
     .status = 204,
     .command = {.name = "env rm",
                 .summary = "Delete an environment that no conversation has",
                 .usage = "NAME",
                 .operands = "{name}",
                 .details = R"(
Example:
  carrel env rm support
)"}},
    {.id = "commitImage",
     .method = "POST",
     .path = "/v1/conversations/{id}/commit",
     .summary = "Make an image of a conversation's files.",
     .needs = Needs::admin,
     .fields = kCommitFields,
     .gives = "Image",
     .command = {.name = "image commit",
                 .summary = "Make an image from a conversation's files",
                 .usage = "ID NAME",
                 .operands = "{id} name",
                 .check = check_image_name,
                 .details = R"(
All but /tmp and /run goes in, /workspace too. Prints the digest.
Example:
  carrel image commit setup with-tools
)"}},
    {.id = "listImages",
     .method = "GET",
     .path = "/v1/images",
     .summary = "List the images.",
     .needs = Needs::admin,
     .gives = "ImageList",
     .list = "images",
     .order = "name digest",
     .command = {.name = "image ls", .summary = "List images", .details = R"(
Example:
  carrel image ls
)"}},
    {.id = "deleteImage",
     .method = "DELETE",
     .path = "/v1/images/{name...}",
     .summary = "Remove a name, or by its digest an image that has none. Conversations that are on "
                "the image keep it.",
     .needs = Needs::admin,
     .status = 204,
     .command = {.name = "image rm",
                 .summary = "Remove an image; conversations that are on it keep it",
                 .usage = "NAME",
                 .operands = "{name}",
                 .details = R"(
Example:
  carrel image rm base
)"}},
    {.id = "collectGarbage",
     .method = "POST",
     .path = "/v1/gc",
     .summary = "Delete unused images, layers and bundles, and dead tokens.",
     .needs = Needs::admin,
     .gives = "Collected",
     .command = {.name = "gc",
                 .summary = "Delete images, layers and bundles that nothing uses, and dead tokens",
                 .details = R"(
Example:
  carrel gc
)"}},
    {.id = "getDiskUsage",
     .method = "GET",
     .path = "/v1/disk-usage",
     .summary = "List what takes the room on this node's disk, the largest first.",
     .needs = Needs::admin,
     .gives = "DiskUsage",
     .list = "items",
     .command = {.name = "df",
                 .summary = "Show what takes the room in the state folder",
                 .details = R"(
Example:
  carrel df
)"}},
    {.id = "prune",
     .method = "POST",
     .path = "/v1/prune",
     .summary = "List this node's idle conversations of every tenant, or delete their files.",
     .needs = Needs::admin,
     .fields = kPruneFields,
     .gives = "Pruned",
     .command = {.name = "prune",
                 .summary = "List idle conversations, and with --yes delete their files",
                 .options = "idle yes",
                 .check = check_idle,
                 .details = R"(
It spares conversations that have changes to review, and keeps snapshots.

Examples:
  carrel prune --idle 30d
  carrel prune --idle 30d --yes
)"}},
});

constexpr auto kToolOperations = std::to_array<Operation>({
    {.id = "listBundles",
     .method = "GET",
     .path = "/v1/bundles",
     .summary = "List the store's bundles, and the cached ones of other stores.",
     .needs = Needs::admin,
     .gives = "StoredBundleList",
     .list = "bundles",
     .order = "name tag digest store",
     .command = {.name = "bundle ls", .summary = "List bundles", .details = R"(
Example:
  carrel bundle ls
)"}},
    {.id = "deleteBundle",
     .method = "DELETE",
     .path = "/v1/bundles/{bundle}",
     .summary = "Remove a tag, or a build by its digest. Running sandboxes keep it.",
     .needs = Needs::admin,
     .status = 204,
     .command = {.name = "bundle rm",
                 .summary = "Remove a tag or a build; running sandboxes keep it",
                 .usage = "NAME[:TAG]",
                 .operands = "{bundle}",
                 .details = R"(
NAME@sha256:DIGEST removes a build with all its tags.

Example:
  carrel bundle rm lint:1.1
)"}},
});

constexpr auto kDaemonOperations = std::to_array<Operation>({
    {.id = "listTokens",
     .method = "GET",
     .path = "/v1/tokens",
     .summary = "List the tokens, without their secrets.",
     .needs = Needs::admin,
     .gives = "TokenList",
     .list = "tokens",
     .order = "id",
     .command = {.name = "token ls", .summary = "List tokens, without their secrets", .details = R"(
Example:
  carrel token ls
)"}},
    {.id = "revokeToken",
     .method = "DELETE",
     .path = "/v1/tokens/{token}",
     .summary = "Revoke a token by its id, and end all that it has open.",
     .needs = Needs::admin,
     .status = 204,
     .command = {.name = "token revoke",
                 .summary = "Revoke a token, and end all that it has open",
                 .usage = "ID|TOKEN",
                 .operands = "{token}",
                 .details = R"(
Example:
  carrel token revoke 5f0c2a9d41b7e683
)"}},
    {.id = "listNodes",
     .method = "GET",
     .path = "/v1/nodes",
     .summary = "List the nodes.",
     .needs = Needs::admin,
     .gives = "NodeList",
     .list = "nodes",
     .command = {.name = "nodes", .summary = "List a cluster's nodes", .details = R"(
Example:
  carrel nodes
)"}},
    {.id = "drainNode",
     .method = "POST",
     .path = "/v1/nodes/{node}/drain",
     .summary = "Ask a node to save its conversations and stop. This does not wait for that.",
     .needs = Needs::admin,
     .gives = "Node",
     .command = {.name = "drain",
                 .summary = "Have a node save its conversations for the others, and stop",
                 .usage = "[NODE]",
                 .operands = "{node}",
                 .details = R"(
Without a name, it is the node that is called. SIGTERM and `carrel stop` do the same.

Example:
  carrel drain worker-2
)"}},
});

constexpr auto kSections = std::to_array<std::span<const Operation>>(
    {kTurnOperations, kReviewOperations, kConversationOperations, kBoundaryOperations,
     kContentOperations, kToolOperations, kDaemonOperations});

}  // namespace

std::optional<std::string> text_named(const Texts& texts, std::string_view name) {
  const auto found = std::ranges::find(texts, name, &NamedText::name);
  return found != texts.end() ? std::optional(found->value) : std::nullopt;
}

Result<std::chrono::milliseconds> parse_idle_time(std::string_view text) {
  // A bare number would be seconds, where most people mean days.
  if (trim(text).find_first_not_of("0123456789.") == std::string_view::npos)
    return fail(Code::invalid_request, "prune needs an idle time with a unit",
                "for example: carrel prune --idle 30d");
  return parse_duration(text);
}

std::span<const Operation> operations_in(Section section) {
  return kSections.at(std::to_underlying(section));
}

std::vector<const Operation*> all_operations() {
  std::vector<const Operation*> all;
  for (const std::span<const Operation> section : kSections) {
    for (const Operation& each : section) all.push_back(&each);
  }
  return all;
}

}  // namespace carrel::operations
