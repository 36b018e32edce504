#include "services/builds/image_build.h"

#include <charconv>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/sandbox_paths.h"
#include "model/plan/layout.h"
#include "model/text/excerpt.h"
#include "services/builds/words.h"

namespace carrel::builds {
namespace {

Result<uint32_t> octal_mode_of(std::string_view text) {
  uint32_t mode = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mode, 8);
  if (error == std::errc() && end == text.end() && mode <= 07777) return mode;
  return malformed(concat(quote(text), " is not a mode in octal"), "write one such as 755");
}

Result<Account> account_in(const Image& files, std::string_view wanted) {
  const ImageSettings settings = files.settings.value_or(ImageSettings());
  return find_account(wanted.empty() ? "root" : wanted, settings.passwd, settings.groups);
}

Result<wire::CopyFiles> copy_call_of(const Instruction& instruction, const StageState& state) {
  wire::CopyFiles call{.parent = state.files, .keeps_owners = instruction.flag("from").has_value()};
  CARREL_TRY(call.sources, state.words_of(instruction));
  if (call.sources.size() < 2)
    return malformed("it needs a source and a destination", "for example: COPY . /app/");
  call.destination = state.place_of(call.sources.back());
  call.sources.pop_back();
  if (!instruction.documents.empty())
    std::erase_if(call.sources, [](const std::string& each) { return each.starts_with("<<"); });
  for (const HereDocument& each : instruction.documents) {
    CARREL_TRY(std::string content, state.expand(each));
    call.documents.push_back({name_of(each.name), std::move(content)});
  }
  for (std::string& source : call.sources) {
    if (instruction.name == "add" && is_url(source)) continue;
    if (source.empty()) return malformed("a source is empty", "give its variable a value");
    int depth = 0;
    for (const std::string_view part : split(source, '/')) {
      depth += part == ".." ? -1 : part == "." ? 0 : 1;
      if (depth < 0 && !call.keeps_owners)
        return malformed(concat(quote(source), " is outside the context"),
                         "build from a folder that holds it, and name the Dockerfile with -f");
    }
    source = plain_path(concat("/", source)).substr(1);
  }
  if (const auto given = instruction.flag("chown")) {
    CARREL_TRY(const std::string wanted, state.expand(*given));
    CARREL_TRY(const Account account, account_in(state.files, wanted));
    call.owner = Owner{account.id, parse_unsigned(wanted) ? account.id : account.group};
  }
  if (const auto given = instruction.flag("chmod")) {
    CARREL_TRY(const std::string mode, state.expand(*given));
    CARREL_TRY(call.mode, octal_mode_of(mode));
  }
  call.unpacks_archives = instruction.name == "add" && instruction.flag("unpack") != "false";
  return call;
}

std::vector<std::string> argv_of(const Instruction& instruction, const StageState& state) {
  if (instruction.list) return *instruction.list;
  std::vector<std::string> argv = state.shell();
  if (instruction.documents.size() != 1 || !instruction.text.starts_with("<<") ||
      instruction.text.contains(' ')) {
    argv.push_back(instruction.text + instruction.document_lines);
    return argv;
  }
  const std::string& script = instruction.documents.front().content;
  if (script.starts_with("#!"))
    return {"/bin/sh", "-c", R"(printf %s "$1" >"$0" && chmod +x "$0" && exec "$0")",
            concat(kRunFolder, "/step"), script};
  argv.push_back(script);
  return argv;
}

Result<RunStep> run_step_of(const Instruction& instruction, const StageState& state) {
  RunStep step{.parent = state.files};
  CARREL_TRY(step.user, account_in(state.files, state.user()));
  const std::string network = instruction.flag("network").value_or("default");
  if (network != "default" && network != "none")
    return malformed("a step cannot have the host's network",
                     "remove --network, and name the hosts with --allow");
  step.has_network = network != "none";
  step.command.argv = argv_of(instruction, state);
  step.command.directory = plain_path(state.place_of("."));
  step.command.makes_directory = true;
  Variables variables = state.variables();
  variables.emplace("HOME", step.user.home);
  // An image's own sudo needs its set-id bit, which has no effect in a sandbox.
  step.command.may_sudo = true;
  if (step.user.id != 0) variables["PATH"].insert(0, concat(kSudoFolder, ":"));
  for (const auto& [name, value] : variables)
    step.command.variables.push_back(concat(name, "=", value));
  return step;
}

Result<BuildMount> cache_mount_of(MountOptions options, BuildMount mount) {
  if (options.contains("from"))
    return malformed("a cache cannot start from a stage", "remove from=");
  mount.kind = BuildMount::Kind::cache;
  mount.is_writable = options["ro"] != "true";
  mount.is_exclusive = options["sharing"] == "locked" || options["sharing"] == "private";
  CARREL_TRY(const Account owner,
             find_account(concat(options.emplace("uid", "0").first->second, ":",
                                 options.emplace("gid", "0").first->second),
                          "", ""));
  mount.owner = {owner.id, owner.group};
  CARREL_TRY(mount.mode, octal_mode_of(options.emplace("mode", "755").first->second));
  const std::string id = concat(options.emplace("id", mount.target).first->second, " ", owner.id);
  mount.folders = {concat(layout::kBuildCaches, "/", stable_hash(id))};
  return mount;
}

ImageBuild::Files files_of_image(const Image& image) {
  ImageBuild::Files files{.digest = "layers " + join(image.layers, " ")};
  for (const std::string& layer : image.layers)
    files.folders.push_back(concat(layout::kLayers, "/", layer));
  if (image.settings && image.settings->has_top_layer) files.folders.pop_back();
  return files;
}

}  // namespace

Task<> ImageBuild::say(std::string line) {
  const std::string text = concat("carrel: ", line, "\n");
  co_await output_(text);
}

Task<Result<Image>> ImageBuild::image_of(BuildPlan::Source source) {
  if (source.stage) co_return co_await stage(*source.stage);
  if (source.image.empty()) co_return Image{.on_host = false};
  CARREL_CO_TRY(const auto image, images_.find(source.image));
  if (image->on_host)
    co_return malformed(concat(quote(source.image),
                               " lies over this machine's own programs, and cannot be built on"),
                        "use another image");
  steps_.hold(image);
  CARREL_CO_CHECK(co_await images_.obtain(image));
  co_return *image;
}

Task<Result<ImageBuild::Files>> ImageBuild::files_of(size_t stage,
                                                     std::optional<std::string> from) {
  if (!from) co_return context_;
  CARREL_CO_TRY(const BuildPlan::Source source, plan_.source_of(stage, *from));
  CARREL_CO_TRY(const Image image, co_await image_of(source));
  co_return files_of_image(image);
}

Task<Result<>> ImageBuild::make_directory(StageState* state) {
  wire::CopyFiles call{.parent = state->files, .destination = state->place_of(".")};
  // The user may be one that a later step makes.
  if (const auto user = account_in(state->files, state->user()))
    call.owner = Owner{user->id, user->group};
  CARREL_CO_TRY(state->files, co_await steps_.copy(call, ""));
  co_return Result<>();
}

Task<Result<>> ImageBuild::copy(size_t stage, const Instruction* instruction, StageState* state) {
  CARREL_CO_TRY(wire::CopyFiles call, copy_call_of(*instruction, *state));
  std::vector<std::string> urls;
  std::ranges::copy_if(call.sources, std::back_inserter(urls), is_url);
  std::erase_if(call.sources, is_url);
  if (!call.sources.empty() || !call.documents.empty()) {
    const std::optional<std::string> from = instruction->flag("from");
    CARREL_CO_TRY(const Files files, co_await files_of(stage, from));
    call.folders = files.folders;
    const std::string source = call.sources.empty() ? "" : files.digest;
    CARREL_CO_TRY(state->files, co_await steps_.copy(call, source));
  }
  CARREL_CO_TRY(const std::string checksum,
                state->expand(instruction->flag("checksum").value_or("")));
  call.documents.clear();
  call.unpacks_archives = instruction->flag("unpack").value_or("false") != "false";
  for (const std::string& url : urls) {
    if (url.starts_with("git@") || url.substr(0, url.find('#')).ends_with(".git"))
      co_return malformed("ADD cannot fetch a git repository here", "use RUN git clone");
    call.parent = state->files;
    CARREL_CO_TRY(state->files, co_await steps_.download(call, url, checksum));
  }
  co_return Result<>();
}

Task<Result<std::optional<BuildMount>>> ImageBuild::mount_of(size_t stage, std::string flag,
                                                             const StageState* state) {
  CARREL_CO_TRY(MountOptions options, parse_mount_options(flag));
  for (auto& [name, value] : options) {
    if (name == "from") continue;
    CARREL_CO_TRY(value, state->expand(value));
  }
  const std::string type = options["type"];
  if (type == "secret" || type == "ssh") {
    if (options["required"] != "true") co_return std::nullopt;
    co_return malformed("a build gets no secret and no ssh agent",
                        "remove required=true, or fetch what it guards beforehand");
  }
  if (options["target"].empty()) co_return malformed("a mount has no target", "add target=PATH");
  BuildMount mount;
  CARREL_CO_TRY(mount.target, parse_mount_target(state->place_of(options["target"])));
  if (type == "cache") co_return cache_mount_of(options, mount);
  if (type == "tmpfs") {
    mount.kind = BuildMount::Kind::memory;
    co_return mount;
  }
  if (type != "bind")
    co_return malformed(concat("there is no mount of the type ", quote(type)),
                        "use bind, cache or tmpfs");
  // A copy of that part alone, so that a change to another part does not run the step again.
  const auto from = options.contains("from") ? std::optional(options["from"]) : std::nullopt;
  CARREL_CO_TRY(const Files files, co_await files_of(stage, from));
  mount.source = "/source";
  mount.is_writable = options["rw"] == "true";
  wire::CopyFiles call{.parent = plan_.new_state().files,
                       .folders = files.folders,
                       .destination = mount.source,
                       .keeps_owners = from.has_value()};
  call.sources.push_back(plain_path("/" + options["source"]).substr(1));
  CARREL_CO_TRY(const Image part, co_await steps_.copy(call, files.digest));
  mount.folders = files_of_image(part).folders;
  co_return mount;
}

Task<Result<>> ImageBuild::run(size_t stage, const Instruction* instruction, StageState* state) {
  CARREL_CO_TRY(RunStep step, run_step_of(*instruction, *state));
  for (const NamedText& flag : instruction->flags) {
    if (flag.name != "mount") continue;
    CARREL_CO_TRY(const std::optional<BuildMount> mount,
                  co_await mount_of(stage, flag.value, state));
    if (mount) step.mounts.push_back(*mount);
  }
  // A mount would cover an earlier one that lies within it.
  std::ranges::stable_sort(step.mounts, {},
                           [](const BuildMount& each) { return each.target.size(); });
  steps_.take_was_cached();
  CARREL_CO_TRY(state->files, co_await steps_.run(step));
  co_return Result<>();
}

Task<Result<>> ImageBuild::follow_instruction(size_t stage, const Instruction* instruction,
                                              StageState* state) {
  if (instruction->name == "run") co_return co_await run(stage, instruction, state);
  if (instruction->name == "copy" || instruction->name == "add")
    co_return co_await copy(stage, instruction, state);
  CARREL_CO_CHECK(state->apply(*instruction));
  if (instruction->name == "workdir") co_return co_await make_directory(state);
  co_return Result<>();
}

Task<Result<>> ImageBuild::begin(size_t stage, StageState* state) {
  CARREL_CO_TRY(const BuildPlan::Source source, plan_.base_of(stage));
  CARREL_CO_TRY(const Image base, co_await image_of(source));
  const std::vector<std::string> triggers =
      state->inherit(base, source.stage ? arguments_[*source.stage] : Variables());
  // This also reads the base's accounts.
  CARREL_CO_CHECK(co_await make_directory(state));
  for (const std::string& text : triggers) {
    CARREL_CO_TRY(const Instruction trigger, parse_trigger(text));
    co_await say("ONBUILD " + printable(excerpt(trigger.source, 200)));
    Result<> followed = co_await follow_instruction(stage, &trigger, state);
    if (!followed)
      followed.error().message.insert(
          0, concat("ONBUILD ", printable(excerpt(trigger.source, 100)), ": "));
    CARREL_CO_CHECK(followed);
  }
  co_return Result<>();
}

Task<Result<Image>> ImageBuild::stage(size_t index) {
  if (built_.contains(index)) co_return built_.at(index);
  const Stage& own = plan_.stages()[index];
  StageState state = plan_.new_state();
  for (size_t step = 0; step <= own.steps.size(); ++step) {
    const Instruction& instruction = step == 0 ? own.from : own.steps[step - 1];
    const std::string label = plan_.stages().size() == 1 ? ""
                              : own.name.empty()         ? concat("stage ", index, ", ")
                                                         : printable(own.name) + ", ";
    co_await say(concat(label, "step ", step + 1, " of ", own.steps.size() + 1, ": ",
                        printable(excerpt(instruction.source, 200))));
    auto following =
        step == 0 ? begin(index, &state) : follow_instruction(index, &instruction, &state);
    const Result<> followed = co_await std::move(following);
    if (!followed)
      co_return std::exchange(has_failed_, true)
          ? std::unexpected(followed.error())
          : at_instruction(file_, instruction, followed.error());
    if (steps_.take_was_cached() && step > 0) co_await say("cached");
  }
  CARREL_CO_TRY(const Image image, state.image());
  arguments_[index] = state.arguments();
  co_return built_[index] = image;
}

}  // namespace carrel::builds
