#include "overlays/bases.h"

#include "lib/base/text.h"

namespace carrel::overlays {

std::string format_bases(const Bases& bases) {
  std::string text = std::string("1") + '\0';
  for (const auto& [path, base] : bases) {
    text += concat(format_entry(base.entry), base.is_known, " ", base.is_listed, " ", path) + '\0';
  }
  return text + "end";
}

std::optional<Bases> parse_bases(std::string_view text) {
  const std::vector<std::string_view> lines = split(text, '\0');
  if (lines.size() < 2 || lines.front() != "1" || lines.back() != "end") return std::nullopt;
  Bases bases;
  for (std::string_view line : std::span(lines).subspan(1, lines.size() - 2)) {
    const std::optional<Entry> entry = parse_entry(line);
    const std::optional<bool> is_known = parse_flag(line);
    const std::optional<bool> is_listed = parse_flag(line);
    if (!entry || !is_known.has_value() || !is_listed.has_value()) return std::nullopt;
    bases.emplace_hint(bases.end(), line, Base{*entry, *is_known, *is_listed});
  }
  return bases;
}

}  // namespace carrel::overlays
