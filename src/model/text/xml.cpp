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

std::string without_xml_comments(std::string xml) {
  for (size_t at = 0; (at = xml.find("<!--", at)) != std::string::npos;)
    xml.erase(at, std::min(xml.find("-->", at), xml.size()) + 3 - at);
  return xml;
}

std::string xml_unescaped(std::string text) {
  for (const auto& [entity, letter] :
       {std::pair{"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}, {"&amp;", "&"}}) {
    for (size_t at = 0; (at = text.find(entity, at)) != std::string::npos; ++at)
      text.replace(at, std::string_view(entity).size(), letter);
  }
  return text;
}

}  // namespace carrel
