#include "services/tools/upstream/listing.h"

#include <set>

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "model/environment/tool_settings.h"
#include "services/tools/upstream/peers.h"

namespace carrel::tools {
namespace {

json::object details_of(const json::object& given) {
  json::object details;
  for (const std::string_view key : {"title", "description"}) {
    if (const json::string* text = string_at(&given, key)) details[key] = *text;
  }
  if (const json::object* notes = object_at(&given, "annotations")) {
    json::object& kept = details["annotations"].emplace_object();
    for (const auto& [key, value] : *notes) {
      if (key == "title" ? value.is_string() : key.ends_with("Hint") && value.is_bool())
        kept[key] = value;
    }
  }
  if (const json::object* output = object_at(&given, "outputSchema");
      text_at(output, "type") == "object") {
    if (const auto schema = Schema::compile(*output, Schema::Gaps::leave_to_tool))
      details["outputSchema"] = schema->document();
  }
  return details;
}

ServerTool tool_from(json::object& given) {
  ServerTool tool{.name = text_at(&given, "name"), .details = details_of(given)};
  json::value& declared = given["inputSchema"];
  if (declared.is_null()) declared.emplace_object();
  Result<Schema> input = Schema::compile(std::move(declared), Schema::Gaps::leave_to_tool);
  if (input) tool.input = std::move(*input);
  if (!input) tool.flaw = "its input schema is not sound: " + input.error().message;
  if (text_at(object_at(&given, "execution"), "taskSupport") == "required")
    tool.flaw = "it runs only as an MCP task, which Carrel does not pass on";
  return tool;
}

void add_tool(Listing& listing, std::string_view key, json::value& given) {
  const json::string* name = string_at(given.if_object(), "name");
  if (name == nullptr || name->empty()) {
    if (listing.warnings.empty())
      listing.warnings.emplace_back("lists a tool without a name, which is left out");
    return;
  }
  const std::string offered = offered_name(key, *name);
  const auto known = listing.tools.find(offered);
  if (known == listing.tools.end()) {
    listing.tools.emplace(offered, tool_from(given.get_object()));
  } else if (known->second.name != *name) {
    known->second.flaw = concat("the names ", quote(known->second.name), " and ", quote(*name),
                                " collide once they are rewritten");
  }
}

bool fits_header_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char letter) {
    return letter > ' ' && letter <= '~' && letter != ':';
  });
}

}  // namespace

Task<Result<Listing>> fetch_listing(std::shared_ptr<Peer> peer, std::string key,
                                    std::vector<Mask> masks, Cancellation* cancellation) {
  Listing listing;
  std::set<std::string> cursors;
  json::object params;
  size_t size = 0;
  for (bool more = peer->offers("tools"); more;) {
    CARREL_CO_TRY(json::object page, co_await peer->ask("tools/list", params, cancellation));
    if (array_at(&page, "tools") == nullptr)
      co_return fail(Code::tool_failed, "answered tools/list without a list of tools");
    constexpr auto kStructure = std::to_array<std::string_view>(
        {"name", "type", "required", "enum", "const", "format", "pattern", "$ref", "$schema"});
    mask_strings(page["tools"], masks, kStructure);
    const std::string text = json_text(page["tools"]);
    listing.fingerprint = stable_hash(listing.fingerprint + text);
    size += text.size();
    for (json::value& each : page["tools"].get_array()) {
      if (listing.tools.size() <= kMostTools) add_tool(listing, key, each);
    }
    if (listing.tools.size() > kMostTools || size > kLargestJson / 2 || cursors.size() > kMostTools)
      co_return fail(Code::too_large, concat("lists more than the limit of ", kMostTools,
                                             " tools or pages, or 16 MiB"));
    const std::string cursor = text_at(&page, "nextCursor");
    more = !cursor.empty() && cursors.insert(stable_hash(cursor)).second;
    if (!more && !cursor.empty())
      listing.warnings.emplace_back(
          "repeated a cursor, so paging ended there and its list may be incomplete");
    params["cursor"] = cursor;
  }
  for (std::string& warning : listing.warnings) {
    warning = concat("the server ", quote(key), " ", warning);
    log_info("warning: " + warning);
  }
  co_return listing;
}

net::Headers mirrored_arguments(const json::value& schema, const json::value& arguments) {
  net::Headers headers;
  const json::object* properties = object_at(schema.if_object(), "properties");
  if (properties == nullptr || !arguments.is_object()) return headers;
  for (const auto& [name, value] : arguments.get_object()) {
    const json::value* property = properties->if_contains(name);
    if (property == nullptr || value.is_null()) continue;
    std::ranges::move(mirrored_arguments(*property, value), std::back_inserter(headers));
    const std::string header = text_at(property->if_object(), "x-mcp-header");
    if (fits_header_name(header) && !value.is_structured())
      headers.emplace_back("mcp-param-" + lower_case(header),
                           is_text(value) ? mirrored_value(value.get_string()) : json_text(value));
  }
  return headers;
}

}  // namespace carrel::tools
