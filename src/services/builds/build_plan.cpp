#include "services/builds/build_plan.h"

#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "services/builds/words.h"

namespace carrel::builds {
namespace {

Variables platform_arguments() {
  Variables all;
  for (const std::string side : {"BUILD", "TARGET"}) {
    all[side + "PLATFORM"] = own_platform();
    all[side + "OS"] = "linux";
    all[side + "ARCH"] = name_of(own_platform());
    all[side + "VARIANT"] = "";
  }
  return all;
}

// The part of a source before its first glob or variable.
std::string fixed_start(const std::string& source) {
  const size_t end = source.find_first_of("*?[$\"'\\`");
  const std::string path = plain_path(
      "/" + (end == std::string::npos ? source : source.substr(0, source.rfind('/', end) + 1)));
  return path == "/" ? "." : path.substr(1);
}

}  // namespace

bool is_url(std::string_view source) {
  return source.starts_with("http://") || source.starts_with("https://") ||
         source.starts_with("git@");
}

Result<MountOptions> parse_mount_options(std::string_view text) {
  static const Variables synonyms{{"dst", "target"},
                                  {"destination", "target"},
                                  {"src", "source"},
                                  {"readonly", "ro"},
                                  {"readwrite", "rw"}};
  constexpr std::string_view kKnown =
      "type target source from id ro rw sharing mode uid gid size required env";
  MountOptions options{{"type", "bind"}};
  for (const std::string_view each : split(text, ',')) {
    const size_t equals = each.find('=');
    std::string name = lower_case(each.substr(0, equals));
    if (synonyms.contains(name)) name = synonyms.at(name);
    if (std::ranges::count(split(kKnown, ' '), name) == 0)
      return malformed(concat("a mount has no option ", quote(name)),
                       concat("it takes ", join(split(kKnown, ' '), ", ")));
    options[name] = equals == std::string_view::npos ? "true" : each.substr(equals + 1);
  }
  return options;
}

Result<BuildPlan> BuildPlan::make(const BuildRequest& request) {
  BuildPlan plan;
  plan.file_ = request.file;
  CARREL_TRY(plan.dockerfile_, parse_dockerfile(request.file, request.text));
  for (const NamedText& each : request.arguments) plan.given_[each.name] = each.value;
  StageState top(plan.dockerfile_.escape, plan.given_, platform_arguments());
  Instruction automatic{.name = "arg"};
  for (const auto& [name, value] : platform_arguments()) automatic.text += name + " ";
  CARREL_CHECK(top.apply(automatic));
  for (const Instruction& each : plan.dockerfile_.arguments) {
    if (const Result<> applied = top.apply(each); !applied)
      return at_instruction(request.file, each, applied.error());
  }
  plan.global_ = top.arguments();
  const std::vector<Stage>& stages = plan.stages();
  plan.last_stage_ =
      request.stage.empty()
          ? stages.size() - 1
          : std::ranges::find(stages, lower_case(request.stage), &Stage::name) - stages.begin();
  if (plan.last_stage_ < stages.size()) return plan;
  return malformed(concat(quote(request.file), " has no stage ", quote(request.stage)),
                   "give a name that follows AS in a FROM");
}

Result<BuildPlan::Source> BuildPlan::find_source(size_t stage, std::string_view word,
                                                 bool takes_number) const {
  CARREL_TRY(const std::string name, expand(word, global_, dockerfile_.escape));
  if (name.empty())
    return malformed("the image's name is empty",
                     "declare its variable with ARG before the first FROM, and give it a value");
  const auto named = static_cast<size_t>(
      std::ranges::find(stages(), lower_case(name), &Stage::name) - stages().begin());
  const std::optional<uint64_t> number = takes_number ? parse_unsigned(name) : std::nullopt;
  if (number.value_or(named) < stage) return Source{number.value_or(named)};
  if (takes_number && (number || named < stages().size()))
    return malformed(concat(quote(name), " is not an earlier stage"),
                     "move that stage above this one");
  if (name == "scratch") return Source();
  if (is_digest(name)) return Source{.image = name};
  CARREL_TRY(const ImageReference reference, parse_image_reference(name));
  if (reference.name() != kHostImage) return Source{.image = reference.name()};
  return malformed("'host' is this machine's own programs, and cannot be built on",
                   "use another image, or `setup` in an environment");
}

Result<BuildPlan::Source> BuildPlan::base_of(size_t stage) const {
  const Stage& own = stages()[stage];
  CARREL_TRY(const std::string platform,
             expand(own.from.flag("platform").value_or(""), global_, dockerfile_.escape));
  if (!platform.empty() && !platform.starts_with(own_platform()))
    return malformed(concat("this machine is ", own_platform()), "remove --platform");
  return find_source(stage, own.base, false);
}

Result<BuildPlan::Source> BuildPlan::source_of(size_t stage, std::string_view name) const {
  return find_source(stage, name, true);
}

Result<std::vector<BuildPlan::Source>> BuildPlan::sources_of(
    size_t stage, const Instruction& step, std::vector<std::string>& paths) const {
  std::vector<Source> sources;
  if (&step == &stages()[stage].from) {
    CARREL_TRY(sources.emplace_back(), base_of(stage));
  } else if (const auto from = step.flag("from")) {
    CARREL_TRY(sources.emplace_back(), source_of(stage, *from));
  } else if (step.name == "copy" || step.name == "add") {
    const std::vector<std::string> words =
        step.list.value_or(split_words(step.text, dockerfile_.escape));
    for (size_t i = 0; i + 1 < words.size(); ++i) {
      if (!words[i].starts_with("<<") && !is_url(words[i])) paths.push_back(fixed_start(words[i]));
    }
  } else if (step.name == "onbuild" && stage != last_stage_) {
    paths.emplace_back(".");
  }
  for (const NamedText& flag : step.flags) {
    if (flag.name != "mount") continue;
    CARREL_TRY(MountOptions options, parse_mount_options(flag.value));
    if (options.contains("from")) {
      CARREL_TRY(sources.emplace_back(), source_of(stage, options["from"]));
    } else if (options["type"] == "bind") {
      paths.push_back(fixed_start(options["source"]));
    }
  }
  return sources;
}

Result<BuildNeeds> BuildPlan::needs() const {
  BuildNeeds needs;
  std::set<std::string> images;
  std::set<size_t> needed{last_stage_};
  for (size_t stage = last_stage_ + 1; stage-- > 0;) {
    if (!needed.contains(stage)) continue;
    std::vector<const Instruction*> steps{&stages()[stage].from};
    for (const Instruction& step : stages()[stage].steps) steps.push_back(&step);
    for (const Instruction* step : steps) {
      const auto sources = sources_of(stage, *step, needs.paths);
      if (!sources) return at_instruction(file_, *step, sources.error());
      for (const Source& source : *sources) {
        if (source.stage) needed.insert(*source.stage);
        if (!source.image.empty()) images.insert(source.image);
      }
    }
  }
  needs.missing_images.assign(images.begin(), images.end());
  return needs;
}

}  // namespace carrel::builds
