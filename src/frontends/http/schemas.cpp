#include "frontends/http/schemas.h"

#include "lib/base/text.h"

namespace carrel::frontends::http {
namespace {

// Members are NAME:TYPE. A type is one of JSON's, a schema's name, [TYPE], {TYPE} for a map, or
// (a|b) for one of those words; with ? it may be null. "+Name" adds all of that schema's members,
// and "..." allows other members.
struct Shape {
  std::string_view name;
  std::string_view members;
};

constexpr auto kShapes = std::to_array<Shape>({
    {"Error", "error:ErrorDetail"},
    {"ErrorDetail", "code:string message:string hint:string retryable:boolean"},
    {"Health", "status:(ok)"},
    {"CellResult",
     "context:string execution_count:integer outputs:[CellOutput] failed:boolean timed_out:boolean "
     "kernel_lost:boolean duration_ms:integer remarks:[string] denials:[Denial] "
     "unlisted_denials:integer notices:[Notice]"},
    {"CellText", "type:(stdout|stderr) text:string"},
    {"CellValue", "type:(result) main:boolean data:CellData"},
    {"CellData", "..."},
    {"CellException", "type:(exception) name:string value:string traceback:string"},
    {"CellEnd", "type:(end) +CellResult"},
    {"CellPicture", "media_type:(image/png|image/jpeg) data:string"},
    {"CellPictureList", "pictures:[CellPicture]"},
    {"CodeContext", "id:string language:string cwd:string"},
    {"CodeContextList", "contexts:[CodeContext]"},
    {"Interpreter", "digest:string"},
    {"Conversation",
     "id:string environment:string state:(empty|running|asleep) generation:integer image:string "
     "image_digest:string? node:string bundles:[Bundle] booking:Booking? created:string "
     "tenant:string last_active:string"},
    {"ConversationDetail",
     "+Conversation limits:Limits? project:Project? allowed:[string] ports:[integer]? "
     "old_mounts:boolean"},
    {"Project",
     "folder:string live:boolean toolchains:[Toolchain] left_out:[string] hidden:[string]"},
    {"Toolchain", "name:string path:string"},
    {"Job",
     "job:string state:(running|exited|stopped|lost) exit_code:integer? terminal:boolean "
     "command:string started:string ended:string?"},
    {"JobList", "jobs:[Job]"},
    {"Allowed", "kind:(network|path) target:string removed:boolean"},
    {"Booking", "state:(running|paused|snapshot) ends:string?"},
    {"Bundle", "name:string digest:string? mounted:boolean reason:string?"},
    {"StoredBundle",
     "name:string tag:string? digest:string size:integer signers:[string] store:string? "
     "created:string"},
    {"StoredBundleList", "bundles:[StoredBundle] next_cursor:string?"},
    {"Tool",
     "name:string kind:(builtin|bundle|mcp|http|client) ask:boolean description:string "
     "inputSchema:JsonSchema ..."},
    {"JsonSchema", "type:(object) ..."},
    {"MissingTool", "name:string reason:string"},
    {"ToolList", "tools:[Tool] missing_tools:[MissingTool] warnings:[string]"},
    {"ContentBlock", "type:string ..."},
    {"ToolResult", "content:[ContentBlock] isError:boolean ..."},
    {"ConversationList", "conversations:[Conversation] next_cursor:string?"},
    {"Result",
     "exit_code:integer signal:string? timed_out:boolean oom_killed:boolean killed_because:string? "
     "stdout:string "
     "stderr:string "
     "truncated:boolean duration_ms:integer generation:integer denials:[Denial] "
     "unlisted_denials:integer denials_observed:boolean notices:[Notice]"},
    {"Denial", "kind:(network|path|tool) target:string resolved:boolean quiet:boolean"},
    {"StoredDenial", "+Denial remedy:string subject:string?"},
    {"DenialList", "denials:[StoredDenial] unlisted_denials:integer denials_observed:boolean"},
    {"Approval",
     "id:string status:(pending|approved|denied) tenant:string conversation:string? "
     "environment:string kind:(network|path|tool) target:string arguments:string? caveat:string? "
     "reason:string "
     "cause:string? "
     "created:string expires:string"},
    {"ApprovalList", "approvals:[Approval] next_cursor:string?"},
    {"Secret", "name:string updated:string readable:boolean"},
    {"SecretList", "secrets:[Secret] next_cursor:string?"},
    {"Mount", "target:string mode:(ro|rw|review) protect:[string] hide:[string] approved:[string]"},
    {"Network", "allow:[string] rules:[RequestRule] inject:[Injection]"},
    {"RequestRule", "host:string methods:[string] paths:[string] preset:string?"},
    {"Connection",
     "target:string connections:integer failed:integer sent_bytes:integer received_bytes:integer "
     "last:string allow:string"},
    {"ConnectionList", "connections:[Connection] suggested:[string]"},
    {"Injection", "host:string header:string"},
    {"OutputEvent", "type:(stdout|stderr) data:string"},
    {"ResultEvent", "type:(result) +Result"},
    {"ErrorEvent", "type:(error) +Error"},
    {"WrittenFile", "path:string size:integer"},
    {"Notice", "id:string reason:string audience:(user|model) text:string"},
    {"NoticeList", "notices:[Notice]"},
    {"Acknowledged", "acknowledged:integer"},
    {"Event", "seq:integer time:string type:string ..."},
    {"EventList", "events:[Event] next_cursor:string?"},
    {"Outcome",
     "seq:integer time:string type:(outcome) turn:string "
     "status:(running|completed|blocked|paused|cancelled|retryable_failure|fatal_failure) "
     "reason:string? text:string denials:[Denial] unlisted_denials:integer "
     "denials_observed:boolean "
     "check:Check? changes:ChangeSummary? missing_tools:[MissingTool] "
     "pending:[PendingCall] notices:[Notice] usage:Usage error:ErrorDetail?"},
    {"Check", "exit_code:integer output:string"},
    {"Change",
     "path:string change:(added|modified|deleted) ignored:boolean sensitive:boolean mount:string"},
    {"ChangeList", "changes:[Change]"},
    {"ChangeCounts",
     "added:integer modified:integer deleted:integer ignored:integer sensitive:integer "
     "commits:boolean"},
    {"CountedChangeList", "+ChangeList summary:ChangeCounts"},
    {"ChangeSummary", "+ChangeCounts files:[Change] conversation:string"},
    {"Applied", "applied:[Change] left:[Change] commit:string? remarks:[string]"},
    {"PendingCall", "call:string tool:string arguments:ToolArguments"},
    {"ToolArguments", "..."},
    {"Usage", "input_tokens:integer output_tokens:integer requests:integer estimated:boolean"},
    {"Turn", "+Outcome harness:string created:string heartbeat:string"},
    {"NumberedTurn", "+Turn number:integer"},
    {"TurnList", "turns:[NumberedTurn] next_cursor:string?"},
    {"Harness",
     "name:string title:string installed:boolean apis:[string] packages:[string] digest:string?"},
    {"HarnessList", "harnesses:[Harness] next_cursor:string?"},
    {"Snapshot", "name:string image:string image_digest:string? generation:integer created:string"},
    {"NewSnapshot", "+Snapshot left_out:[string]"},
    {"CopiedConversation", "+Conversation left_out:[string]"},
    {"SnapshotList", "snapshots:[Snapshot] next_cursor:string?"},
    {"Environment",
     "name:string revision:integer updated:string? image:string image_digest:string? "
     "provider:string env:{string} "
     "limits:Limits lifetime:Lifetime mounts:[Mount] network:Network warnings:[string] "
     "shell:boolean bundles:{string} problem:string? services:[string] grants:[string]? "
     "file:string? source:string?"},
    {"Limits", "memory_bytes:integer? processes:integer? cpus:number? disk_bytes:integer?"},
    {"Lifetime", "sleep_after_ms:integer reset_after_ms:integer?"},
    {"EnvironmentList", "environments:[Environment] next_cursor:string?"},
    {"Image", "name:string? digest:string? size:integer layers:[string] created:string?"},
    {"PullEvent", "type:(progress|result|error) ..."},
    {"Build",
     "id:string name:string state:(running|completed|failed) started:string ended:string? "
     "error:string?"},
    {"BuildList", "builds:[Build]"},
    {"Log", "text:string skipped_bytes:integer"},
    {"ImageList", "images:[Image] next_cursor:string?"},
    {"DiskItem",
     "kind:(files|snapshots|shared|images|bundles|replaced|other) tenant:string? "
     "conversation:string? "
     "bytes:integer last_active:string?"},
    {"DiskUsage", "items:[DiskItem]"},
    {"KeptItem", "+DiskItem reason:string"},
    {"Pruned", "deleted:boolean pruned:[DiskItem] kept:[KeptItem]"},
    {"Collected",
     "images:integer layers:integer bundles:integer bytes:integer tokens:integer "
     "layers_spared:boolean"},
    {"Token",
     "id:string label:string? state:(active|expired|revoked) tenant:string admin:boolean "
     "environments:[string] "
     "conversation:string? grants:[string] created:string expires:string?"},
    {"NewToken", "+Token token:string"},
    {"TokenList", "tokens:[Token] next_cursor:string?"},
    {"Folder", "path:string entries:[FolderEntry]"},
    {"FolderEntry",
     "name:string encoded_name:string type:(file|folder|link|other) size:integer modified:string"},
    {"SandboxUsage", "running:boolean memory_bytes:integer? cpu_ms:integer?"},
    {"Preview", "url:string expires:string host:string?"},
    {"EnvironmentCheck", "summary:[[string]] warnings:[string]"},
    {"Overview",
     "nodes:[Node] pooled:integer starts:Starts turns:integer outcomes:[OutcomeCount] "
     "disk:DiskRoom?"},
    {"DiskRoom", "total_bytes:integer free_bytes:integer"},
    {"Node",
     "name:string id:string? state:(ready|draining|stopped|lost) version:string address:string? "
     "sandboxes:integer capacity:integer?"},
    {"NodeList", "nodes:[Node]"},
    {"Starts", "count:integer buckets:[Bucket]"},
    {"Bucket", "up_to_ms:number? count:integer"},
    {"OutcomeCount", "hour:string status:string count:integer"},
    {"JsonRpc", "jsonrpc:(2.0) ..."},
});

json::object type_schema(std::string_view type) {
  const std::string_view inner = type.substr(1, type.size() - 2);
  json::object schema;
  if (type.ends_with('?') && type[0] >= 'A' && type[0] <= 'Z') {
    json::array& choices = schema["oneOf"].emplace_array();
    choices.push_back(schema_reference(type.substr(0, type.size() - 1)));
    choices.push_back(type_schema("null"));
  } else if (type.ends_with("]?")) {
    schema = type_schema(type.substr(0, type.size() - 1));
    schema["type"] = array_of({"array", "null"});
  } else if (type.ends_with('?')) {
    schema["type"] = array_of({std::string(type.substr(0, type.size() - 1)), "null"});
  } else if (type.starts_with('[')) {
    schema = {{"type", "array"}, {"items", type_schema(inner)}};
  } else if (type.starts_with('{')) {
    schema = {{"type", "object"}, {"additionalProperties", type_schema(inner)}};
  } else if (type.starts_with('(')) {
    const std::vector<std::string_view> words = split(inner, '|');
    schema = {{"type", "string"}, {"enum", array_of({words.begin(), words.end()})}};
  } else if (type[0] >= 'A' && type[0] <= 'Z') {
    schema = schema_reference(type);
  } else {
    schema["type"] = type;
  }
  return schema;
}

}  // namespace

json::object schema_reference(std::string_view name) {
  json::object reference;
  reference["$ref"] = concat("#/components/schemas/", name);
  return reference;
}

json::object response_schemas() {
  json::object schemas;
  for (const Shape& shape : kShapes) {
    json::object schema;
    json::object properties;
    for (const std::string_view member : split(shape.members, ' ')) {
      if (member == "...") {
        schema["additionalProperties"] = true;
      } else if (member.starts_with('+')) {
        const json::object& inherited = schemas.at(member.substr(1)).at("properties").as_object();
        properties.insert(inherited.begin(), inherited.end());
      } else {
        properties[member.substr(0, member.find(':'))] =
            type_schema(member.substr(member.find(':') + 1));
      }
    }
    json::array required;
    for (const auto& property : properties) required.emplace_back(property.key());
    schema["type"] = "object";
    schema["required"] = std::move(required);
    schema["properties"] = std::move(properties);
    schemas[shape.name] = std::move(schema);
  }
  for (const auto& [choice, names] :
       {std::pair{"CommandEvent", "OutputEvent ResultEvent ErrorEvent"},
        {"CellOutput", "CellText CellValue CellException"},
        {"CellEvent", "CellText CellValue CellException CellEnd ErrorEvent"}}) {
    json::array& members = schemas[choice].emplace_object()["oneOf"].emplace_array();
    for (const std::string_view name : split(names, ' ')) members.push_back(schema_reference(name));
  }
  return schemas;
}

}  // namespace carrel::frontends::http
