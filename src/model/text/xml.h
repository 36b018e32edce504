#pragma once

#include <string>
#include <string_view>
#include <vector>

// For the few fields that are read from plain XML. Attributes are not understood.
namespace carrel {

// The text of each element of this name.
std::vector<std::string> xml_elements(std::string_view xml, std::string_view name);
// That of the first, or an empty text.
std::string xml_element(std::string_view xml, std::string_view name);

std::string without_xml_comments(std::string xml);
// Replaces the five entities that XML itself defines.
std::string xml_unescaped(std::string text);

}  // namespace carrel
