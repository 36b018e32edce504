#include "frontends/common/tables.h"

#include "lib/base/text.h"

namespace carrel::frontends {
namespace {

size_t width_of(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }));
}

std::string cell_of(const json::value& value) {
  if (value.is_string()) return std::string(value.get_string());
  if (!value.is_array()) return value.is_null() ? "-" : json_text(value);
  std::vector<std::string> cells;
  for (const json::value& item : value.get_array()) cells.push_back(cell_of(item));
  return cells.empty() ? "-" : join(cells, ",");
}

}  // namespace

std::string format_table(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], width_of(printable(row[i])));
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      text += cell;
      if (i + 1 < row.size()) text.append(widths[i] - width_of(cell) + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

Table table_of(const json::object& object) {
  Table rows;
  for (const auto& [key, value] : object) {
    if (!value.is_structured()) rows.push_back({key, cell_of(value)});
  }
  return rows;
}

Table columns_of(const json::array& objects, std::initializer_list<std::string_view> keys) {
  Table rows(1);
  for (const std::string_view key : keys) {
    std::string& heading = rows[0].emplace_back(key);
    for (char& letter : heading) letter = static_cast<char>(std::toupper(letter));
  }
  for (const json::value& object : objects) {
    auto& row = rows.emplace_back();
    for (const std::string_view key : keys) row.push_back(cell_of(object.at(key)));
  }
  return rows;
}

}  // namespace carrel::frontends
