#include "model/text/xml.h"

#include "lib/base/text.h"

namespace carrel {

std::vector<std::string> xml_elements(std::string_view xml, std::string_view name) {
  const std::string opening = concat("<", name, ">");
  std::vector<std::string> found;
  for (size_t at = 0; (at = xml.find(opening, at)) != std::string_view::npos;) {
    at += opening.size();
    found.emplace_back(trim(xml.substr(at, xml.find(concat("</", name, ">"), at) - at)));
  }
  return found;
}

std::string xml_element(std::string_view xml, std::string_view name) {
  std::vector<std::string> all = xml_elements(xml, name);
  return all.empty() ? "" : std::move(all.front());
}

}  // namespace carrel
