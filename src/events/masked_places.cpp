#include "events/masked_places.h"

#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel {

void mask_places(json::object& event) {
  for (const std::string_view key : {"target", "remedy", "except"}) {
    if (const json::string* text = string_at(&event, key)) event[key] = masked(*text);
  }
  if (array_at(&event, "denials") == nullptr) return;
  for (json::value& denial : event["denials"].get_array()) mask_places(denial.as_object());
}

std::string with_masked_places(std::string details) {
  if (!details.contains(R"("target":)")) return details;
  const Result<json::value> event = parse_json(details, "");
  if (!event) return details;
  json::object shown = event->as_object();
  mask_places(shown);
  json::object changed;
  for (const auto& [key, value] : event->get_object()) {
    if (shown[key] != value) changed[key] = shown[key];
  }
  if (changed.empty()) return details;
  return details.insert(details.size() - 1,
                        concat(",", json_string(kMaskedPlaces), ":", json_text(changed)));
}

}  // namespace carrel
