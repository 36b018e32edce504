// Parsers that take one whole text or packet.
#include <filesystem>

#include "lib/base/quantity.h"
#include "lib/json/schema.h"
#include "model/environment/environment.h"
#include "model/policy/dns.h"
#include "programs/content/layer_path.h"
#include "services/builds/build_plan.h"
#include "services/environments/devcontainer.h"
#include "target.h"

namespace carrel::fuzz {
namespace {

using namespace std::string_literals;

// For a parser with two inputs.
std::pair<std::string_view, std::string_view> halves_of(std::string_view input) {
  const size_t end = std::min(input.find('\n'), input.size());
  return {input.substr(0, end), input.substr(std::min(end + 1, input.size()))};
}

void check_dns(std::string_view packet) {
  const std::optional<dns::Question> question = dns::parse_question(packet);
  if (!question) return;
  const std::string& name = question->name;
  require(
      name.size() <= 253 && !name.contains("..") && !name.ends_with('.') &&
          name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos,
      "a name is a host's name");
  for (const std::string& reply : {dns::no_such_name(*question), dns::no_records(*question),
                                   dns::address_reply(*question, 1)}) {
    require(reply.starts_with(packet.substr(0, 2)) && reply.size() <= 512,
            "a reply has its query's id, and fits a datagram");
    require(!dns::parse_question(reply), "a reply is never answered");
  }
}

std::vector<std::string> dns_seeds() {
  return {"\x12\x34\1\0\0\1\0\0\0\0\0\0\3WWW\7example\4test\0\0\1\0\1"s};
}

void check_quantities(std::string_view text) {
  if (const auto size = parse_size(text); is_accepted(size))
    require(parse_size(format_size(*size)).value_or(*size + 1) == *size,
            "a size is written exactly");
  if (const auto time = parse_duration(text); is_accepted(time)) {
    require(time->count() > 0, "a duration is above zero");
    require(parse_duration(format_duration(*time)).value_or(*time * 2) == *time,
            "a duration is written exactly");
  }
}

std::vector<std::string> quantity_seeds() {
  return {"2GiB", "1.5 gb", "4096", "1048576T", "1h30m", "0.25\xC2\xA0seconds", "3650d"};
}

// The standard library's idea of a path is the judge.
void check_layer_paths(std::string_view input) {
  const auto [name, target] = halves_of(input);
  const Result<std::string> clean = content::clean_layer_path(name);
  if (!is_accepted(clean)) return;
  const std::filesystem::path path(*clean);
  require(path.is_relative() && path.lexically_normal().native() == *clean &&
              std::ranges::count(path, "..") == 0,
          "a clean path is plain, and beneath the root");
  if (target.empty() || target.starts_with('/')) return;
  const std::filesystem::path reached = (path.parent_path() / target).lexically_normal();
  require(is_accepted(content::check_link_target(*clean, target)) == (*reached.begin() != ".."),
          "a link is refused just if it climbs out");
}

std::vector<std::string> layer_path_seeds() {
  return {"./usr//lib/./libc.so\n../../lib/libc.so.6", "/etc/\n../x", "a/../b\n/abs"};
}

void check_schemas(std::string_view input) {
  const auto [document, arguments] = halves_of(input);
  const auto parsed = parse_json(document, "a schema");
  const auto value = parse_json(arguments, "the arguments");
  if (!parsed || !value) return;
  const auto strict = Schema::compile(*parsed, Schema::Gaps::refuse);
  const auto lenient = Schema::compile(*parsed, Schema::Gaps::leave_to_tool);
  if (!is_accepted(lenient)) return require(!strict, "what is refused leniently is refused");
  const bool passes = is_accepted(lenient->check(*value));
  require(!is_accepted(strict) || strict->check(*value).has_value() == passes,
          "a schema without gaps is judged in one way");
}

std::vector<std::string> schema_seeds() {
  return {
      R"({"type":"object","required":["a"],"additionalProperties":false,"properties":{)"
      R"("a":{"type":["string","null"],"pattern":"^x+$","maxLength":3},"b":{"$ref":"#/$defs/n"}},)"
      R"("$defs":{"n":{"anyOf":[{"minimum":1,"multipleOf":0.5},{"items":{"$ref":"#/$defs/n"}}]}}})"
      "\n"
      R"({"a":"xx","b":[[2],1.5]})",
      R"({"patternProperties":{"^p":{"uniqueItems":true,"prefixItems":[{"const":1}],)"
      R"("contains":{"enum":[2]},"minContains":1}},"dependentRequired":{"p":["q"]},)"
      R"("if":{"minProperties":2},"then":{"oneOf":[true,{"not":{}}]},"propertyNames":{"minLength":1}})"
      "\n"
      R"({"p":[1,2],"q":0})",
      "{\"properties\":{\"a\":{\"enum\":[\"\x7F\"]}}}\n{\"a\":1}"};
}

void check_environments(std::string_view text) {
  const auto environment = parse_environment({"/folder/fuzz.toml", std::string(text)});
  if (!is_accepted(environment)) return;
  require(check_environment_name(environment->name).has_value(), "its name can be stored");
  for (const HostRule& rule : environment->boundary.network.allow) {
    require(parse_host_rule(rule.text()).value_or(HostRule()) == rule,
            "a rule is shown as it could be written");
  }
}

std::vector<std::string> environment_seeds() {
  return {R"(name = "a"
env = { TZ = "UTC" }
lifetime.sleep_after = "15m"
limits = { memory = "2GiB", processes = 64, cpus = 0.5 }
[[mounts]]
source = "./repo"
target = "/workspace/repo"
mode = "rw"
hide = [".env"]
[network]
allow = ["*.example.test", "db.example.test:5432", "[::1]:80", "b\u00fccher.test"]
hosts = { "db.example.test" = "127.0.0.1" }
[[network.inject]]
host = "db.example.test"
header = "Authorization"
value = "Bearer ${secret:a}"
)",
          R"(provider = "far"
bundles.lint = "lint:1.2"
tools = { grants = ["*"], ask = ["t_*"], mcp.t.command = ["node"], http.h = { url = "https://a.test/", description = "d", input_schema = { type = "object" } } }
harness.name = "claude"
model = { api = "anthropic", url = "https://a.test", key = "${secret:k}" }
providers.far = { kind = "ssh", host = "u@h" }
)",
          "[[\x13mounts]]", "a=99\u01E2"};
}

void check_dockerfiles(std::string_view text) {
  const auto plan = builds::BuildPlan::make({.file = "Dockerfile", .text = std::string(text)});
  if (!is_accepted(plan)) return;
  const Result<BuildNeeds> needs = plan->needs();
  if (!is_accepted(needs)) return;
  for (const std::string& path : needs->paths)
    require(!path.starts_with('/') && std::ranges::count(split(path, '/'), "..") == 0,
            "a build reads nothing outside its context");
  builds::StageState state = plan->new_state();
  for (const builds::Instruction& step : plan->stages().back().steps) {
    if (!is_accepted(state.apply(step)) || !is_accepted(state.words_of(step))) return;
  }
  is_accepted(state.image());
}

std::vector<std::string> dockerfile_seeds() {
  return {
      "# escape=`\nARG A=b\nFROM ${A:-c} AS d\nENV E=\"$A\" `\n F='g'\nCOPY --chown=1 [\"../h\", "
      "\"i\"]\n",
      "FROM a\nRUN --mount=type=bind,source=b,target=c cat <<-'E'\n\tx\nE\nWORKDIR ${P%%/*}\n"
      "HEALTHCHECK --interval=1s CMD true\nONBUILD ADD a b\nLABEL a=b\nEXPOSE 1\nCMD [\"x\"]\n"};
}

void check_devcontainers(std::string_view text) {
  const auto environment =
      parse_devcontainer({"/project/.devcontainer.json", std::string(text)}, "");
  if (!is_accepted(environment)) return;
  const Boundary& boundary = environment->boundary;
  require(boundary.network.allow.empty() && environment->tools->servers.empty() &&
              boundary.mounts.size() == 1 && boundary.mounts[0].source == "/project" &&
              boundary.mounts[0].mode == MountMode::review,
          "a repository's file opens nothing of the host");
}

std::vector<std::string> devcontainer_seeds() {
  return {
      R"({"image": "a", /* b */ "remoteEnv": {"C\"\n[network]": "${localEnv:D:e}",}, "appPort": "1:2"})",
      R"({"build": {"dockerfile": "f", "args": {"G": "h"}}, "postStartCommand": {"i": ["j"]}, "workspaceFolder": "/k"})"};
}

constexpr auto kTextTargets = std::to_array<Target>({
    {"dns", check_dns, dns_seeds},
    {"quantities", check_quantities, quantity_seeds},
    {"layer-paths", check_layer_paths, layer_path_seeds},
    {"schemas", check_schemas, schema_seeds},
    {"environments", check_environments, environment_seeds},
    {"dockerfiles", check_dockerfiles, dockerfile_seeds},
    {"devcontainers", check_devcontainers, devcontainer_seeds},
});

}  // namespace

std::span<const Target> text_targets() { return kTextTargets; }

}  // namespace carrel::fuzz
