#include "overlays/bases.h"

#include "lib/base/text.h"

namespace carrel::overlays {

std::string format_bases(const Bases& bases) {
  std::string text = std::string("1") + '\0';
  for (const auto& [path, base] : bases) {
    const Entry& entry = base.entry;
    text += concat(entry.mode, " ", entry.inode, " ", entry.size, " ", entry.changed_ns, " ",
                   base.is_known, " ", base.is_listed, " ", path) +
            '\0';
  }
  return text + "end";
}

std::optional<Bases> parse_bases(std::string_view text) {
  const std::vector<std::string_view> lines = split(text, '\0');
  if (lines.size() < 2 || lines.front() != "1" || lines.back() != "end") return std::nullopt;
  Bases bases;
  for (std::string_view line : std::span(lines).subspan(1, lines.size() - 2)) {
    std::array<uint64_t, 6> numbers{};
    for (uint64_t& number : numbers) {
      const size_t space = line.find(' ');
      const std::optional<uint64_t> parsed = parse_unsigned(line.substr(0, space));
      if (!parsed || space == std::string_view::npos) return std::nullopt;
      number = *parsed;
      line.remove_prefix(space + 1);
    }
    const Entry entry{static_cast<uint32_t>(numbers[0]), numbers[1], numbers[2], numbers[3]};
    bases.emplace_hint(bases.end(), line, Base{entry, numbers[4] != 0, numbers[5] != 0});
  }
  return bases;
}

}  // namespace carrel::overlays
