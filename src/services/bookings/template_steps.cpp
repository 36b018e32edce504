#include "services/bookings/template_steps.h"

#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/conversation/template_command.h"
#include "model/policy/mounts.h"
#include "services/builds/words.h"

namespace carrel::bookings {
namespace {

constexpr size_t kMostVariables = 256;
constexpr size_t kLargestVariables = size_t{128} << 10U;

// Starts each script that runs as root. make_folder gives $owner only the folders that it makes.
constexpr std::string_view kPreamble = R"sh(set -e
saved_tmp=/var/tmp/carrel-saved-tmp
make_folder() { [ -d "$1" ] || { make_folder "$(dirname "$1")"; mkdir "$1"; chown "$owner" "$1"; }; }
)sh";

// A folder's contents are copied one by one, so that the destination keeps its own owner and mode.
constexpr std::string_view kCopyScript = R"sh(
unpacked=/var/tmp/carrel-copy pattern=$1 base=$2 destination=$3 owner=$4 mode=$5 gzip=$6
mkdir -p $unpacked
trap 'rm -rf $unpacked' EXIT
tar -x${gzip}pof - -C $unpacked
exists() { [ -e "$1" ] || [ -L "$1" ]; }
from=$unpacked/$pattern
exists "$from" || from=$unpacked/$base
exists "$from" || { echo "the upload does not hold $pattern" >&2; exit 1; }
chown -hR "$owner" "$from"
[ -z "$mode" ] || [ -L "$from" ] || chmod -R "$mode" "$from"
if [ -d "$from" ] && [ ! -L "$from" ]; then
  make_folder "$destination"
  for each in "$from"/* "$from"/.[!.]* "$from"/..?*; do
    if exists "$each"; then cp -af "$each" "$destination/"; fi
  done
else
  case $destination in */) make_folder "$destination" ;; *) make_folder "$(dirname "$destination")" ;; esac
  cp -af "$from" "$destination"
fi
)sh";

// The folders of a source that come before its first glob. The whole source, if it has none.
std::string part_before_glob(const std::string& source) {
  const size_t glob = source.find_first_of("*?[{(");
  if (glob == std::string::npos) return source;
  const size_t slash = source.rfind('/', glob);
  return slash == std::string::npos ? "." : source.substr(0, slash);
}

std::string read_part(const Archive& archive, uint64_t offset, size_t most) {
  std::string bytes(most, '\0');
  const ssize_t count = ::pread(archive.file.get(), bytes.data(), most, static_cast<off_t>(offset));
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

struct StepOutput {
  TemplateBuild* build = nullptr;
  StderrTail last;
  // The unfinished line of standard output, and that of standard error.
  std::array<std::string, 2> lines;
};

Task<> log_output(StepOutput* output, const wire::Frame* frame) {
  constexpr size_t kLongestLine = size_t{16} << 10U;
  output->last.append(frame->payload);
  std::string& line = output->lines.at(frame->stream == wire::Stream::err ? 1 : 0);
  for (const char byte : frame->payload) {
    const bool ends_line = byte == '\n' || byte == '\r';
    if (!ends_line) line += byte;
    if (ends_line || line.size() == kLongestLine)
      output->build->add_output(std::exchange(line, {}));
  }
  co_return;
}

}  // namespace

Task<Result<>> TemplateSteps::apply(const TemplateStep* step) {
  using Kind = TemplateStep::Kind;
  if (step->kind == Kind::run) co_return co_await run(step);
  if (step->kind == Kind::copy) co_return co_await copy(step);
  if (step->kind == Kind::workdir) co_return co_await change_directory(step->arguments[0]);
  if (step->kind == Kind::env) co_return set_variables(step->arguments);
  CARREL_CO_TRY(const User user, find_user(step->arguments[0]));
  terms_.settings.is_root = user == User::root;
  co_return Result<>();
}

Task<Result<>> TemplateSteps::run(const TemplateStep* step) {
  Booking terms = terms_;
  if (!step->arguments[1].empty()) {
    CARREL_CO_TRY(const User user, find_user(step->arguments[1]));
    terms.settings.is_root = user == User::root;
  }
  Command command = as_template_command(shell_command(step->arguments[0]), terms);
  co_return co_await execute(std::move(command), nullptr);
}

Task<Result<>> TemplateSteps::copy(const TemplateStep* step) {
  const auto found = build_.archives.find(step->files_hash);
  if (found == build_.archives.end())
    co_return fail(Code::invalid_request, "its files were not uploaded", "build again");
  const Archive* archive = found->second.get();
  const std::string source = "." + plain_path("/" + step->arguments[0]);
  CARREL_CO_TRY(std::string destination, absolute(step->arguments[1]));
  const std::string_view last_name =
      std::string_view(step->arguments[1]).substr(step->arguments[1].rfind('/') + 1);
  if (last_name.empty() || last_name == ".") destination += "/";
  std::string given_owner = step->arguments[2];
  if (given_owner.empty()) given_owner = owner();
  if (!given_owner.contains(':')) given_owner += ":" + given_owner;
  const auto read_magic = [archive] { return read_part(*archive, 0, 2); };
  const std::string magic = co_await disk_.run(read_magic);
  std::vector<std::string> arguments{
      source,      part_before_glob(source), destination,
      given_owner, step->arguments[3],       magic == "\x1f\x8b" ? "z" : ""};
  co_return co_await run_as_root(kCopyScript, std::move(arguments), archive);
}

Task<Result<>> TemplateSteps::change_directory(std::string path) {
  CARREL_CO_TRY(terms_.settings.directory, absolute(path));
  std::vector<std::string> arguments{terms_.settings.directory, owner()};
  co_return co_await run_as_root(R"(owner=$2; make_folder "$1")", std::move(arguments));
}

Result<> TemplateSteps::set_variables(const std::vector<std::string>& names_and_values) {
  // As in a Dockerfile, each value sees the variables from before the step.
  std::vector<NamedText> next = terms_.variables;
  for (size_t i = 0; i < names_and_values.size(); i += 2) {
    const std::string& name = names_and_values[i];
    CARREL_TRY(std::string value, expanded(names_and_values[i + 1]));
    CARREL_CHECK(check_variable(name, value));
    std::erase_if(next, [&](const NamedText& each) { return each.name == name; });
    next.push_back({name, std::move(value)});
    size_t size = 0;
    for (const NamedText& each : next) size += each.name.size() + each.value.size();
    if (std::max(next.size(), (i / 2) + 1) > kMostVariables || size > kLargestVariables)
      return fail(
          Code::too_large,
          concat("a template can have at most ", kMostVariables, " variables, of 128 KiB in all"),
          "put the others in a file");
  }
  terms_.variables = std::move(next);
  return {};
}

Result<User> TemplateSteps::find_user(const std::string& name) const {
  return name == sandbox_->origin().user.name && name != "root" ? User::user : parse_user(name);
}

Result<std::string> TemplateSteps::expanded(std::string_view word) const {
  if (!word.contains('$')) return std::string(word);
  Variables variables;
  const LiveSandbox::Origin& origin = sandbox_->origin();
  for (const std::string& each : command_variables(
           as_template_command(shell_command(""), terms_), sandbox_->environment(), *origin.image,
           sandbox_->enforcer().in_force(), origin.bundles.all(), origin.user))
    variables[each.substr(0, each.find('='))] = each.substr(each.find('=') + 1);
  return builds::expand_cheaply(word, variables);
}

Result<std::string> TemplateSteps::absolute(std::string_view path) const {
  CARREL_TRY(const std::string given, expanded(path));
  CARREL_CHECK(check_path(given));
  return plain_path(
      resolve_against(as_template_command(shell_command(""), terms_).directory, given));
}

std::string TemplateSteps::owner() const {
  const Account& user = sandbox_->origin().user;
  return terms_.settings.is_root ? "0:0" : concat(user.id, ":", user.group);
}

Task<Result<>> TemplateSteps::save_tmp() {
  return run_as_root("mkdir -p $saved_tmp; cp -a /tmp $saved_tmp", {});
}

Task<Result<>> TemplateSteps::restore_tmp() {
  return run_as_root("cp -af $saved_tmp/tmp/. /tmp; rm -rf $saved_tmp", {});
}

Task<Result<>> TemplateSteps::drop_saved_tmp() { return run_as_root("rm -rf $saved_tmp", {}); }

Task<Result<>> TemplateSteps::run_as_root(std::string_view script,
                                          std::vector<std::string> arguments,
                                          const Archive* input) {
  Command command = shell_command(concat(kPreamble, script));
  command.argv.emplace_back("sh");
  std::ranges::move(arguments, std::back_inserter(command.argv));
  command.user = User::root;
  command.directory = "/";
  return execute(std::move(command), input);
}

Task<> TemplateSteps::feed(std::shared_ptr<Channel> call, const Archive* input) {
  uint64_t offset = 0;
  const auto read_next = [&] { return read_part(*input, offset, size_t{256} << 10U); };
  for (bool is_taken = true; is_taken;) {
    const std::string bytes = co_await disk_.run(read_next);
    if (bytes.empty()) break;
    offset += bytes.size();
    is_taken = co_await call->write(wire::Stream::in, bytes);
  }
  call->send(wire::Kind::eof, wire::Stream::in);
}

Task<Result<>> TemplateSteps::execute(Command command, const Archive* input) {
  // A later step must not rely on a process, because a cached step leaves none.
  command.leaves_nothing = true;
  command.has_input = input != nullptr;
  CARREL_CO_CHECK(check_command(command));
  CARREL_CO_CHECK(build_.cancellation.check());
  const auto call = build_.cancellation.track(sandbox_->execute(command, false));
  std::optional<SideTask> feeding;
  if (input != nullptr) feeding.emplace(sandbox_->loop(), feed(call, input));
  StepOutput output{&build_};
  const auto on_output = [&output](wire::Frame& frame) { return log_output(&output, &frame); };
  const Result<Exit> exit = co_await follow(call, on_output);
  call->close();
  if (feeding) co_await feeding->join();
  for (const std::string& line : output.lines) build_.add_output(line);
  CARREL_CO_CHECK(exit);
  std::vector<std::string> facts = exit_remarks(*exit, command, sandbox_->limits());
  if (exit_code(*exit) == 0) {
    for (const std::string& each : facts) build_.add_output("carrel: " + each);
    co_return Result<>();
  }
  facts.insert(facts.begin(), concat("exit status ", exit_code(*exit)));
  if (const std::string words = output.last.text(1000); !words.empty())
    facts.push_back("its output ends: " + words);
  co_return fail(Code::build_failed, join(facts, "; "));
}

}  // namespace carrel::bookings
