// Routes that build, tag, find and delete templates.
#include "frontends/e2b/shapes.h"
#include "frontends/e2b/templates.h"
#include "lib/base/text.h"
#include "services/bookings/templates.h"

namespace carrel::frontends::e2b {
namespace {

using bookings::TemplateBuild;

constexpr size_t kLogLinesPerPage = 500;

constexpr Parameter kTags{"tags", Parameter::Type::string_list};
constexpr auto kNewBuildFields =
    std::to_array<Parameter>({{"name"},
                              {"alias"},
                              kTags,
                              {"cpuCount", Parameter::Type::integer},
                              {"memoryMB", Parameter::Type::integer},
                              {"minFreeDiskMb", Parameter::Type::integer}});
constexpr auto kRecipeFields =
    std::to_array<Parameter>({{"fromImage"},
                              {"fromTemplate"},
                              {"fromImageRegistry", Parameter::Type::object},
                              {"steps", Parameter::Type::any},
                              {"startCmd"},
                              {"readyCmd"},
                              {"force", Parameter::Type::boolean}});
// The last three only tell the SDK itself how to upload.
constexpr auto kStepFields =
    std::to_array<Parameter>({{"type", Parameter::Type::string, true},
                              {"args", Parameter::Type::string_list},
                              {"filesHash"},
                              {"force", Parameter::Type::boolean},
                              {"forceUpload", Parameter::Type::boolean},
                              {"resolveSymlinks", Parameter::Type::boolean},
                              {"gzip", Parameter::Type::boolean}});
constexpr std::array kBuildStatusQuery{
    Parameter{"logsOffset", Parameter::Type::integer},
    Parameter{"limit", Parameter::Type::integer, false, "", 0, kLogLinesPerPage}};
constexpr std::array kArchiveQuery{Parameter{"pass", Parameter::Type::string, true}};
constexpr std::array kAssignFields{Parameter{"target", Parameter::Type::string, true}, kTags};
constexpr std::array kUntagFields{Parameter{"name", Parameter::Type::string, true}, kTags};

// Older Python SDKs leave the slash of TENANT/NAME unescaped.
std::string template_in_path(const Request& r) {
  const auto& path = r.exchange.path;
  return without_tenant(*r.who(), concat(path.contains("tenant") ? path.at("tenant") + "/" : "",
                                         path.at("template")));
}

Handled request_build(Request* r) {
  bookings::Templates& templates = r->services().templates;
  CARREL_CO_CHECK(co_await templates.locate(r->who()->scope.tenant));
  const std::string name =
      without_tenant(*r->who(), r->body.text(r->body.has("name") ? "name" : "alias"));
  CARREL_CO_TRY(const auto build, templates.request(*r->who(), name, r->body.list("tags")));
  if (r->body.has("cpuCount") || r->body.has("memoryMB") || r->body.has("minFreeDiskMb"))
    build->note(
        "The sizes of the template's sandboxes are the [limits] of their environment, and not "
        "those of this request");
  const json::object shown{{"templateID", build->name},
                           {"buildID", build->id},
                           {"public", false},
                           {"aliases", array_of({build->name})},
                           {"names", array_of({build->name})},
                           {"tags", array_of(build->tags)}};
  co_return co_await r->exchange.response.reply(shown, 202);
}

// What an upload's access token is for, in place of a sandbox's id.
std::string archive_subject(const Request& r) {
  return concat("archive ", r.exchange.path.at("template"), " ", r.exchange.path.at("hash"));
}

// The SDKs send no key with an upload, so its URL holds an access token.
Handled offer_upload(Request* r) {
  bookings::Templates& templates = r->services().templates;
  const std::string& name = r->exchange.path.at("template");
  const std::string& hash = r->exchange.path.at("hash");
  if (!is_plain_name(hash))
    co_return fail(Code::invalid_request, concat(quote(hash), " is not a hash"),
                   "give up to 64 hex digits");
  CARREL_CO_CHECK(co_await templates.locate(r->who()->scope.tenant));
  CARREL_CO_TRY(const bool is_present, templates.has_archive(*r->who(), name, hash));
  CARREL_CO_CHECK(co_await r->services().conversation_services.bookings.make_key());
  const net::Head& head = r->exchange.head();
  const bool has_tls =
      r->services().url.starts_with("https:") || head.lists("x-forwarded-proto", "https");
  const std::string url = concat(has_tls ? "https://" : "http://", head.header("host"),
                                 "/templates/", name, "/files/", hash, "?pass=",
                                 r->sandboxes.access_token_for(archive_subject(*r), r->who()->token,
                                                               Sandboxes::AccessToken::commands));
  const json::object shown{{"present", is_present}, {"url", to_utf8(url)}};
  co_return co_await r->exchange.response.reply(shown, 201);
}

Handled take_archive(Request* r) {
  const auto token = r->sandboxes.holder_of(archive_subject(*r), r->query.text("pass"),
                                            Sandboxes::AccessToken::commands);
  if (!token) co_return fail(Code::unauthenticated, "the upload's URL was altered", "build again");
  CARREL_CO_TRY(r->exchange.authority, r->services().tokens.authority_of(*token));
  CARREL_CO_CHECK(co_await r->exchange.admit(""));
  bookings::Templates& templates = r->services().templates;
  CARREL_CO_CHECK(co_await templates.locate(r->who()->scope.tenant));
  const bookings::Templates::Reader read = [r] { return r->exchange.request.read_piece(); };
  CARREL_CO_CHECK(co_await templates.receive_archive(r->who(), r->exchange.path.at("template"),
                                                     r->exchange.path.at("hash"), read));
  co_return co_await r->exchange.response.reply_empty(200);
}

Result<bookings::Recipe> read_recipe(const Arguments& body) {
  bookings::Recipe recipe{.base = body.text("fromTemplate"),
                          .image = body.text("fromImage"),
                          .start_command = body.text("startCmd"),
                          .ready_command = body.text("readyCmd"),
                          .ignores_cache = body.flag("force")};
  if (recipe.base.empty() == recipe.image.empty())
    return fail(Code::invalid_request, "a build needs one base", "give fromImage or fromTemplate");
  if (const json::value registry = body.value("fromImageRegistry"); registry.is_object()) {
    if (text_at(registry.if_object(), "type") != "registry")
      return not_offered(
          "the logins of AWS and Google Cloud for a build",
          "give fromImage the registry's user name and password, or use `carrel image pull`");
    recipe.login = {text_at(registry.if_object(), "username"),
                    text_at(registry.if_object(), "password")};
  }
  const json::value steps = body.has("steps") ? body.value("steps") : json::value(json::array());
  if (!steps.is_array())
    return fail(Code::invalid_request, "'steps' must be an array",
                "make the steps with the SDK's Template");
  for (const json::value& each : steps.get_array()) {
    CARREL_TRY(const Arguments given, Arguments::check("a step", kStepFields, each));
    CARREL_TRY(auto step,
               bookings::TemplateStep::parse(given.text("type"), given.list("args"),
                                             given.text("filesHash"), given.flag("force")));
    recipe.steps.push_back(std::move(step));
  }
  return recipe;
}

Task<Result<bookings::Recipe>> resolve_recipe(Request* r) {
  CARREL_CO_TRY(bookings::Recipe recipe, read_recipe(r->body));
  if (recipe.base.empty()) co_return recipe;
  CARREL_CO_TRY(const Template found, co_await find_template(r, recipe.base));
  CARREL_CO_CHECK(apply_template(found, recipe.terms));
  recipe.environment = found.environment;
  recipe.snapshot = found.snapshot;
  co_return recipe;
}

Handled start_build(Request* r) {
  bookings::Templates& templates = r->services().templates;
  CARREL_CO_CHECK(co_await templates.locate(r->who()->scope.tenant));
  Result<bookings::Recipe> recipe = co_await resolve_recipe(r);
  CARREL_CO_TRY(const auto build, templates.find(*r->who(), r->exchange.path.at("build")));
  CARREL_CO_CHECK(templates.start(build, std::move(recipe)));
  co_return co_await r->exchange.response.reply_empty(202);
}

json::object build_status_json(const TemplateBuild& build, size_t offset, size_t limit) {
  constexpr std::array kStates{"waiting", "building", "ready", "error"};
  json::array entries;
  for (size_t i = offset; i < build.log.size() && entries.size() < limit; ++i) {
    const TemplateBuild::Line& line = build.log[i];
    entries.push_back(json::object{{"timestamp", precise_time(line.time_ms)},
                                   {"level", line.is_error ? "error" : "info"},
                                   {"message", line.text}});
  }
  json::array lines;
  for (const json::value& each : entries) lines.push_back(each.at("message"));
  json::object shown{{"templateID", build.name},
                     {"buildID", build.id},
                     {"status", kStates.at(std::to_underlying(build.state))},
                     {"logs", std::move(lines)},
                     {"logEntries", std::move(entries)}};
  if (!build.failure.empty()) shown["reason"] = {{"message", build.failure}, {"step", build.stage}};
  return shown;
}

Handled show_build(Request* r) {
  bookings::Templates& templates = r->services().templates;
  CARREL_CO_CHECK(co_await templates.locate(r->who()->scope.tenant));
  const std::string& id = r->exchange.path.at("build");
  auto build = templates.find(*r->who(), id);
  // A build that is forgotten, or is another key's, still shows in its template.
  for (const Booked& each : templates.tags_of(*r->who(), template_in_path(*r))) {
    if (build || each.booking->build_id != id) continue;
    build = std::make_shared<TemplateBuild>(TemplateBuild{
        .id = id, .name = template_in_path(*r), .state = TemplateBuild::State::ready});
  }
  CARREL_CO_CHECK(build);
  const json::object shown = build_status_json(**build, r->query.number("logsOffset", 0),
                                               r->query.number("limit", kLogLinesPerPage));
  co_return co_await r->exchange.response.reply(shown);
}

Result<std::vector<Booked>> require_tags(const Request& r, const std::string& name) {
  std::vector<Booked> tags = r.services().templates.tags_of(*r.who(), name);
  if (!tags.empty()) return tags;
  return fail(Code::not_found, concat("the tenant has built no template ", quote(name)),
              "give its name, without a tag");
}

Handled assign_tags(Request* r) {
  CARREL_CO_TRY(const Template found, co_await find_template(r, r->body.text("target")));
  if (!found.snapshot || found.snapshot->booking->template_name.empty())
    co_return fail(Code::invalid_request,
                   concat(quote(r->body.text("target")), " cannot have tags"),
                   "name a template that was built, or a snapshot that has a name");
  CARREL_CO_CHECK(co_await r->services().templates.assign_tags(r->who(), *found.snapshot,
                                                               r->body.list("tags")));
  const json::object shown{{"buildID", bookings::build_id_of(*found.snapshot)},
                           {"tags", array_of(r->body.list("tags"))}};
  co_return co_await r->exchange.response.reply(shown, 201);
}

Handled remove_tags(Request* r) {
  const std::string name = without_tenant(*r->who(), r->body.text("name"));
  CARREL_CO_CHECK(require_tags(*r, name));
  CARREL_CO_CHECK(
      co_await r->services().templates.remove_tags(r->who(), name, r->body.list("tags")));
  co_return co_await r->exchange.response.reply_empty();
}

Handled list_tags(Request* r) {
  CARREL_CO_TRY(const std::vector<Booked> tags, require_tags(*r, template_in_path(*r)));
  json::array list;
  for (const Booked& each : tags)
    list.push_back(json::object{{"tag", bookings::tag_part(each.booking->template_name)},
                                {"buildID", bookings::build_id_of(each)},
                                {"createdAt", precise_time(each.booking->started_ms)}});
  co_return co_await r->exchange.response.reply(list);
}

// Without a tag, the name of a template that was built stands for all its tags.
Handled delete_template(Request* r) {
  const std::string name = template_in_path(*r);
  std::vector<Booked> doomed = r->services().templates.tags_of(*r->who(), name);
  std::erase_if(doomed, [](const Booked& each) { return each.booking->build_id.empty(); });
  if (doomed.empty()) {
    CARREL_CO_TRY(const Template found, co_await find_template(r, name));
    if (!found.snapshot)
      co_return fail(Code::forbidden, concat(quote(name), " is no snapshot"),
                     "an admin can use `carrel env rm` or `carrel image rm`");
    doomed.push_back(*found.snapshot);
  }
  for (const Booked& each : doomed)
    CARREL_CO_CHECK(co_await r->sandboxes.remove(r->who(), each.key.id));
  co_return co_await r->exchange.response.reply_empty();
}

Handled show_template(Request* r) {
  const std::string name = template_in_path(*r);
  if (!require_tags(*r, name)) CARREL_CO_CHECK(co_await find_template(r, name));
  const json::object shown{{"templateID", to_utf8(name)}, {"public", false}};
  co_return co_await r->exchange.response.reply(shown);
}

}  // namespace

std::vector<Route> template_routes() {
  constexpr Style kByKey = Style::control;
  return {
      {"POST", "/v3/templates", "e2bRequestBuild", kByKey, {}, kNewBuildFields, request_build},
      {"GET", "/templates/{template}/files/{hash}", "e2bOfferUpload", kByKey, {}, {}, offer_upload},
      {"PUT",
       "/templates/{template}/files/{hash}",
       "e2bUploadArchive",
       Style::open,
       kArchiveQuery,
       {},
       take_archive},
      {"POST",
       "/v2/templates/{template}/builds/{build}",
       "e2bStartBuild",
       kByKey,
       {},
       kRecipeFields,
       start_build},
      {"GET",
       "/templates/{template}/builds/{build}/status",
       "e2bGetBuild",
       kByKey,
       kBuildStatusQuery,
       {},
       show_build},
      {"GET", "/templates/aliases/{template}", "e2bFindTemplate", kByKey, {}, {}, show_template},
      {"GET",
       "/templates/aliases/{tenant}/{template}",
       "e2bFindTemplate",
       kByKey,
       {},
       {},
       show_template},
      {"POST", "/templates/tags", "e2bAssignTags", kByKey, {}, kAssignFields, assign_tags},
      {"DELETE", "/templates/tags", "e2bRemoveTags", kByKey, {}, kUntagFields, remove_tags},
      {"GET", "/templates/{template}/tags", "e2bListTags", kByKey, {}, {}, list_tags},
      {"DELETE", "/templates/{template}", "e2bDeleteSnapshot", kByKey, {}, {}, delete_template},
      {"DELETE",
       "/templates/{tenant}/{template}",
       "e2bDeleteSnapshot",
       kByKey,
       {},
       {},
       delete_template},
  };
}

}  // namespace carrel::frontends::e2b
