#include "services/conversations/setups.h"

#include <fcntl.h>
#include <glob.h>

#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/plan/layout.h"
#include "model/text/excerpt.h"
#include "model/text/stderr_tail.h"

namespace carrel {
namespace {

constexpr std::string_view kUsualInputs =
    "package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml "
    "yarn.lock "
    "bun.lock bun.lockb .npmrc .nvmrc requirements*.txt pyproject.toml setup.py setup.cfg "
    "poetry.lock "
    "uv.lock Pipfile Pipfile.lock environment.yml Cargo.toml Cargo.lock go.mod go.sum Gemfile "
    "Gemfile.lock composer.json composer.lock pom.xml build.gradle* mix.exs mix.lock";

// The name of a set-up's disk is a prefix for its environment and its mounts, and then this much.
constexpr size_t kInputDigits = 24;

// Besides the usual files, any that a command names, such as its script.
std::vector<std::string> inputs_of(const Setup& setup) {
  if (setup.inputs) return *setup.inputs;
  std::string words = concat(kUsualInputs, " ", join(setup.commands, " "));
  std::ranges::replace_if(
      words, [](char letter) { return std::string_view("\n\t;&|<>()'\"=").contains(letter); }, ' ');
  std::vector<std::string> inputs;
  for (const std::string_view word : split(words, ' ')) {
    if (!word.starts_with('/') && !word.contains("..")) inputs.emplace_back(word);
  }
  return inputs;
}

void add_files(Sha256& hash, const std::string& folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder)
    escaped += std::string{'\\', letter}.substr(letter == '/' ? 1 : 0);
  glob_t matches{};
  ::glob(resolve_against(escaped, pattern).c_str(), 0, nullptr, &matches);
  for (const char* path : std::span(matches.gl_pathv, matches.gl_pathc)) {
    struct stat status{};
    if (::stat(path, &status) != 0 || !S_ISREG(status.st_mode)) continue;
    const Result<Fd> file = open_path(path, O_RDONLY | O_NONBLOCK);
    const Result<std::string> content =
        file ? read_to_end(file->get(), size_t{16} << 20U) : std::unexpected(file.error());
    hash.add(
        concat(path, "\n", status.st_size, "\n", content.value_or(concat(status.st_mtim.tv_sec))));
  }
  ::globfree(&matches);
}

// The time of the last change of each folder at the top of the `rw` mounts, by path.
using FolderTimes = std::map<std::string, std::pair<time_t, long>>;

FolderTimes top_folders_of(const Boundary& boundary) {
  FolderTimes folders;
  for (const HostMount& mount : boundary.mounts) {
    if (mount.mode != MountMode::rw) continue;
    for (const std::string& name : names_in(mount.source)) {
      const std::string path = resolve_against(mount.source, name);
      if (struct stat status{}; ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode))
        folders[path] = {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    }
  }
  return folders;
}

Task<Result<>> run_setup(SandboxHandle* sandbox, const ResolvedSpec* spec,
                         Cancellation* cancellation) {
  const Setup& setup = spec->chosen.environment->setup;
  for (const std::string& script : setup.commands) {
    if (spec->on_progress) spec->on_progress("setting up: " + printable(excerpt(script, 200)));
    Command command = shell_command(script);
    command.timeout_ms = static_cast<uint64_t>(setup.timeout.count());
    StderrTail last;
    const OutputHandler on_output = keep_in(&last);
    const Result<Exit> ran =
        co_await follow(cancellation->track(sandbox->start_server(command)), on_output);
    if (cancellation->cancelled())
      co_return fail(
          Code::setup_failed,
          "the set-up was ended, because its caller has gone or its commands have changed",
          "nothing else was run; try again");
    CARREL_CO_TRY(const Exit exit, ran);
    if (exit_code(exit) == 0) continue;
    std::vector<std::string> facts = exit_remarks(exit, command, sandbox->limits());
    if (!last.text(1).empty()) facts.push_back("its output ends: " + last.text(1500));
    facts.insert(facts.begin(), concat("the set-up command ", quote(script), " ended with status ",
                                       exit_code(exit)));
    co_return fail(Code::setup_failed, join(facts, "; "),
                   exit.timed_out ? "nothing else was run; raise setup_timeout"
                                  : "nothing else was run; the next call tries the set-up again");
  }
  co_return Result<>();
}

Task<> remove_after(DiskStore* disks, std::shared_ptr<Machine> machine, std::string disk) {
  if (machine) std::ignore = co_await machine->ended();
  const Result<> removed = co_await disks->remove(std::move(disk));
  if (!removed) log_error(removed.error().message);
}

// Removes a throwaway's disk once its sandbox is no longer in use.
struct TemporaryDisk : LiveSandbox::Attachment {
  TemporaryDisk(const ConversationDependencies& dependencies, std::shared_ptr<Machine> its_machine)
      : deps(dependencies), machine(std::move(its_machine)) {}
  TemporaryDisk(const TemporaryDisk&) = delete;
  TemporaryDisk& operator=(const TemporaryDisk&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
  ~TemporaryDisk() override {
    deps.loop.spawn(remove_after(&deps.disks, machine, machine->disk()));
  }

  const ConversationDependencies& deps;
  std::shared_ptr<Machine> machine;
};

}  // namespace

Task<std::string> Setups::hash_inputs(const ResolvedSpec* spec, const ResolvedBundles* bundles) {
  const Environment& environment = *spec->chosen.environment;
  Sha256 hash;
  hash.add(concat(spec->image->digest, wire::encode(environment.setup.commands),
                  wire::encode(spec->user), wire::encode(environment.directory),
                  environment.limits.disk_bytes.value_or(0)));
  for (const auto& [name, value] : environment.variables)
    hash.add(wire::encode(NamedText{name, value}));
  for (const BundleMount& each : plan_bundles(*bundles)) hash.add(each.folder + each.target);
  const auto job = [&] {
    const std::vector<std::string> inputs = inputs_of(environment.setup);
    for (const HostMount& mount : spec->boundary.mounts) {
      for (const std::string& pattern : inputs) add_files(hash, mount.source, pattern);
    }
    const std::string digest = hash.digest();
    return digest.substr(digest.size() - kInputDigits);
  };
  co_return co_await on_own_thread(&deps_.loop, job);
}

Task<Result<>> Setups::prepare(const ResolvedSpec* spec, const ResolvedBundles* bundles,
                               std::string tenant, std::string name, Cancellation* cancellation) {
  // Every tenant gets the result, so nothing of this caller's may go into it.
  ResolvedSpec shared = *spec;
  shared.booking.reset();
  const Conversation blank;
  const ConversationKey key{std::move(tenant), "", "setup-" + random_id()};
  CARREL_CO_TRY(const auto guest, co_await factory_.start(&shared, *bundles, &blank, key));
  const auto list_folders = [spec] { return top_folders_of(spec->boundary); };
  FolderTimes before = co_await on_own_thread(&deps_.loop, list_folders);
  Result<> done;
  {
    SandboxHandle sandbox(guest, deps_.event_log, key, {}, nullptr);
    done = co_await run_setup(&sandbox, spec, cancellation);
  }
  co_await guest->end("its set-up has ended");
  CARREL_CO_CHECK(done);
  CARREL_CO_CHECK(co_await guest->machine().keep_disk());
  const FolderTimes after = co_await on_own_thread(&deps_.loop, list_folders);
  std::vector<std::string> made;
  for (const auto& [path, time] : after) {
    if (before[path] != time) made.push_back(path);
  }
  done = co_await deps_.disks.note_covered_files(guest->machine().disk(), made);
  // Until it has its name, a power cut must not leave a part of it.
  if (done) done = co_await deps_.disks.sync();
  if (done) done = co_await deps_.disks.rename(guest->machine().disk(), std::move(name));
  if (!done) std::ignore = co_await deps_.disks.remove(guest->machine().disk());
  co_return done;
}

Task<Result<std::string>> Setups::new_disk(const ResolvedSpec* spec, const ResolvedBundles* bundles,
                                           std::string tenant) {
  const Environment& environment = *spec->chosen.environment;
  if (environment.setup.commands.empty()) co_return "";
  if (environment.remote())
    co_return fail(Code::unenforceable, "a sandbox on another machine cannot have `setup`",
                   "put those commands in its image, or run them first");
  std::string identity = environment.name;
  for (const HostMount& mount : spec->boundary.mounts)
    identity += concat("\n", mount.source, "\n", mount.target, "\n", std::to_underlying(mount.mode),
                       wire::encode(mount.guards));
  const std::string prefix =
      concat(layout::kSetupPrefix, digest_of(identity).substr(7, kInputDigits), "-");
  // The commands that are running have been corrected meanwhile.
  if (const auto other = running_.find(prefix);
      other != running_.end() && other->second->commands != environment.setup.commands)
    other->second->cancellation.cancel();
  const KeyedMutex::Lock lock = co_await preparing_.lock(prefix);
  const std::string inputs = co_await hash_inputs(spec, bundles);
  const std::string name = prefix + inputs;
  const std::vector<std::string> earlier = co_await deps_.disks.list(prefix);
  bool is_current = std::ranges::count(earlier, name) > 0;
  if (is_current) is_current = co_await deps_.disks.are_covered_files_unchanged(name);
  if (!is_current) {
    for (const std::string& each : earlier) CARREL_CO_CHECK(co_await deps_.disks.remove(each));
    const auto run = running_[prefix] = std::make_shared<Run>(environment.setup.commands);
    const AtExit ended([&] { running_.erase(prefix); });
    if (spec->when_abandoned) spec->when_abandoned([run] { run->cancellation.cancel(); });
    CARREL_CO_CHECK(co_await prepare(spec, bundles, std::move(tenant), name, &run->cancellation));
  }
  CARREL_CO_TRY(const std::string copy, co_await deps_.disks.draft_copy(name, false));
  CARREL_CO_CHECK(co_await deps_.disks.keep_draft(copy));
  co_return copy;
}

Task<Result<std::shared_ptr<LiveSandbox>>> Setups::start_throwaway(const ResolvedSpec* spec,
                                                                   const ResolvedBundles* bundles,
                                                                   ConversationKey key) {
  CARREL_CO_TRY(const std::string copy, co_await new_disk(spec, bundles, key.tenant));
  if (copy.empty()) co_return co_await factory_.start(spec, *bundles, nullptr, key);
  Conversation on_copy;
  on_copy.generation = 1;
  on_copy.disk = concat(layout::kTemporaryPrefix, copy);
  CARREL_CO_CHECK(co_await deps_.disks.rename(copy, on_copy.disk));
  auto guest = co_await factory_.start(spec, *bundles, &on_copy, key);
  if (guest) (*guest)->attach(std::make_shared<TemporaryDisk>(deps_, (*guest)->shared_machine()));
  if (!guest) co_await remove_after(&deps_.disks, nullptr, on_copy.disk);
  co_return guest;
}

Task<Result<>> Setups::drop_all() {
  const std::vector<std::string> all = co_await deps_.disks.list(std::string(layout::kSetupPrefix));
  for (const std::string& name : all) {
    const std::string prefix = name.substr(0, name.rfind('-') + 1);
    if (!preparing_.is_free(prefix)) continue;
    const KeyedMutex::Lock lock = co_await preparing_.lock(prefix);
    CARREL_CO_CHECK(co_await deps_.disks.remove(name));
  }
  co_return Result<>();
}

}  // namespace carrel
