#include "services/conversations/sealed_fields.h"

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/json/json.h"

namespace carrel {
namespace {

constexpr std::string_view kFormatPrefix = "2:";

// Numbers are little-endian, and a text or a list follows its 32-bit count. The seal has already
// shown that Carrel wrote these bytes.
void read_format_1(std::string_view bytes, Booking& booking) {
  const auto number = [&](size_t size) {
    size_t value = 0;
    for (size_t i = 0; i < size; ++i)
      value |= size_t{static_cast<unsigned char>(bytes.at(i))} << (8 * i);
    bytes.remove_prefix(size);
    return value;
  };
  const auto text = [&] {
    const size_t size = number(4);
    return std::string(std::exchange(bytes, bytes.substr(size)).substr(0, size));
  };
  for (size_t left = number(4); left > 0; --left) {
    NamedText& variable = booking.variables.emplace_back();
    variable.name = text();
    variable.value = text();
  }
  for (size_t left = number(4); left > 0; --left) {
    Injection& header = booking.narrowing.inject.emplace_back();
    header.host.host = text();
    header.host.port = static_cast<uint16_t>(number(2));
    header.header = text();
    header.value = text();
    header.is_literal = true;
  }
}

void read_format_2(const json::object& fields, Booking& booking) {
  const json::object* built = object_at(&fields, "template");
  booking.build_id = text_at(built, "build");
  booking.settings = {flag_at(built, "root"), text_at(built, "directory"), text_at(built, "start"),
                      text_at(built, "ready")};
  for (const json::value& each : fields.at("variables").as_array())
    booking.variables.push_back(
        {text_at(each.if_object(), "name"), text_at(each.if_object(), "value")});
  for (const json::value& each : fields.at("headers").as_array()) {
    const json::object* header = each.if_object();
    booking.narrowing.inject.push_back(
        {.host = {text_at(header, "host"), static_cast<uint16_t>(count_at(header, "port"))},
         .header = text_at(header, "name"),
         .value = text_at(header, "value"),
         .is_literal = true});
  }
}

}  // namespace

bool is_old_format(std::string_view sealed) {
  return !sealed.empty() && !sealed.starts_with(kFormatPrefix);
}

void seal_fields(Booking& booking, const std::string& key) {
  json::array variables;
  json::array headers;
  for (const auto& [name, value] : booking.variables)
    variables.push_back(json::object{{"name", name}, {"value", value}});
  for (const Injection& each : booking.narrowing.inject)
    headers.push_back(json::object{{"host", each.host.host},
                                   {"port", each.host.port},
                                   {"name", each.header},
                                   {"value", each.value}});
  json::object fields{{"variables", variables}, {"headers", headers}};
  const TemplateSettings& settings = booking.settings;
  const bool is_built = !booking.build_id.empty() || settings != TemplateSettings();
  if (is_built)
    fields["template"] = {{"build", booking.build_id},
                          {"root", settings.is_root},
                          {"directory", settings.directory},
                          {"start", settings.start_command},
                          {"ready", settings.ready_command}};
  booking.sealed =
      variables.empty() && headers.empty() && !is_built
          ? ""
          : concat(kFormatPrefix, to_base64(seal(keyed_hash(key, "seal"), json_text(fields), "")));
}

void unseal_fields(Booking& booking, const std::string& key) {
  if (booking.sealed.empty()) return;
  const bool is_old = is_old_format(booking.sealed);
  const std::string encoded = booking.sealed.substr(is_old ? 0 : kFormatPrefix.size());
  const auto plain = unseal(keyed_hash(key, "seal"), from_base64(encoded).value_or(""), "");
  booking.is_unreadable = !plain;
  if (plain && is_old) read_format_1(*plain, booking);
  if (plain && !is_old) read_format_2(parse_json(*plain, "").value().as_object(), booking);
}

}  // namespace carrel
