#include "events/denial_events.h"

#include "lib/base/text.h"

namespace carrel {

void fold_denial_event(Denials& denials, std::string_view type, const json::object& event) {
  const DenialKind kind = parse_denial_kind(text_at(&event, "kind")).value_or(DenialKind::network);
  const std::string target = text_at(&event, "target");
  if (type == "denial") {
    denials.add({.kind = kind,
                 .target = target,
                 .quiet = flag_at(&event, "quiet"),
                 .remedy = text_at(&event, "remedy"),
                 .was_requested = flag_at(&event, "requested"),
                 .subject = text_at(&event, "subject")},
                kMostFoldedDenials);
  } else if (type == "unlisted") {
    denials.unlisted += count_at(&event, "denials");
    denials.unlisted_block = denials.unlisted_block || flag_at(&event, "blocks");
  } else if (type == "widened") {
    const std::string except = text_at(&event, "except");
    const auto still_shut = split(except, '\n');
    denials.resolve(kind, target, std::vector<std::string>(still_shut.begin(), still_shut.end()));
  } else if (type == "narrowed") {
    denials.unresolve(kind, target);
  } else if (type == "approval" && kind == DenialKind::tool &&
             text_at(&event, "status") == "approved") {
    denials.resolve_call(target, text_at(&event, "subject"));
  }
}

}  // namespace carrel
