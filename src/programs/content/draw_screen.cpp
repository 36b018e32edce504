// Performs a wire::DrawScreen.
#include <vterm.h>

#include <algorithm>
#include <deque>

#include <boost/locale/utf.hpp>
#include "lib/base/text.h"
#include "model/text/terminal_parser.h"
#include "programs/content/calls.h"
#include "protocol/codec.h"

namespace carrel::content {
namespace {

constexpr size_t kMostHistoryLines = 1000;
constexpr size_t kLargestHistory = size_t{256} << 10U;
constexpr int kMostCells = 1000;
constexpr unsigned kSecondsToDraw = 10;

using Cells = std::vector<VTermScreenCell>;

// `base` is 30 for the text's colour, and 40 for its background's.
std::string colour_code(const VTermColor& colour, int base) {
  if ((colour.type & VTERM_COLOR_DEFAULT_MASK) != 0) return "";
  if (VTERM_COLOR_IS_RGB(&colour))
    return concat(";", base + 8, ";2;", colour.rgb.red, ";", colour.rgb.green, ";",
                  colour.rgb.blue);
  const int index = colour.indexed.idx;
  return index < 8    ? concat(";", base + index)
         : index < 16 ? concat(";", base + 52 + index)
                      : concat(";", base + 8, ";5;", index);
}

std::string style_of(const VTermScreenCell& cell) {
  const VTermScreenCellAttrs& has = cell.attrs;
  return concat("\033[0", has.bold != 0 ? ";1" : "", has.font != 0 ? ";2" : "",
                has.italic != 0 ? ";3" : "", has.underline != 0 ? ";4" : "",
                has.reverse != 0 ? ";7" : "", has.strike != 0 ? ";9" : "", colour_code(cell.fg, 30),
                colour_code(cell.bg, 40), "m");
}

void append_character(std::string& text, uint32_t code) {
  if (code < 0x20 || (code >= 0x7f && code < 0xa0)) code = ' ';
  boost::locale::utf::utf_traits<char>::encode(
      boost::locale::utf::is_valid_codepoint(code) ? code : 0xfffdU, std::back_inserter(text));
}

std::string line_of(std::span<const VTermScreenCell> cells) {
  constexpr std::string_view kPlain = "\033[0m";
  const size_t width = cells.size();
  while (!cells.empty() && (cells.back().chars[0] == 0 || cells.back().chars[0] == ' ') &&
         style_of(cells.back()) == kPlain)
    cells = cells.first(cells.size() - 1);
  std::string text;
  std::string style(kPlain);
  for (size_t i = 0; i < cells.size(); i += cells[i].width > 1 ? 2 : 1) {
    if (std::string next = style_of(cells[i]); next != style) text += style = std::move(next);
    append_character(text, cells[i].chars[0]);
    for (size_t mark = 1;
         cells[i].chars[0] != 0 && mark < VTERM_MAX_CHARS_PER_CELL && cells[i].chars[mark] != 0;
         ++mark)
      append_character(text, cells[i].chars[mark]);
  }
  // At the right edge, some terminals would erase the last character too.
  return concat(text, style == kPlain ? "" : kPlain, cells.size() < width ? "\033[K" : "");
}

class Emulator {
 public:
  explicit Emulator(TerminalSize size)
      : terminal_(::vterm_new(bounded(size.rows), bounded(size.columns)), ::vterm_free) {
    callbacks_.sb_pushline = [](int count, const VTermScreenCell* cells, void* self) {
      std::deque<Cells>& history = static_cast<Emulator*>(self)->history_;
      history.emplace_back(cells, cells + count);
      if (history.size() > kMostHistoryLines) history.pop_front();
      return 1;
    };
    callbacks_.settermprop = [](VTermProp property, VTermValue* value, void* self) {
      if (property == VTERM_PROP_ALTSCREEN)
        static_cast<Emulator*>(self)->is_alternate_ = value->boolean != 0;
      return 1;
    };
    ::vterm_set_utf8(terminal_.get(), 1);
    ::vterm_output_set_callback(terminal_.get(), [](const char*, size_t, void*) {}, nullptr);
    ::vterm_screen_set_callbacks(screen(), &callbacks_, this);
    ::vterm_screen_enable_altscreen(screen(), 1);
    ::vterm_screen_reset(screen(), 1);
  }
  Emulator(const Emulator&) = delete;
  Emulator& operator=(const Emulator&) = delete;
  ~Emulator() = default;

  void take(const wire::TerminalOutput& output) {
    ::vterm_set_size(terminal_.get(), bounded(output.size.rows), bounded(output.size.columns));
    TerminalParser().feed(
        output.bytes, [this](TerminalParser::Piece piece, std::string_view bytes) {
          piece == TerminalParser::Piece::csi&& bytes.ends_with('m') ? write_style(bytes)
                                                                     : write(bytes);
        });
  }

  // This spoils the screen.
  wire::ScreenPicture picture() {
    wire::ScreenPicture picture{.screen = draw()};
    write("\033[Hx");
    picture.screen += style_of(cells_of(0).front());
    if (is_alternate_) {
      write("\033[?1049l");
      picture.screen.insert(0, draw() + "\033[?1049h\033[H");
    }
    std::deque<std::string> lines;
    for (size_t size = 0; !history_.empty() && size < kLargestHistory; history_.pop_back())
      size += lines.emplace_front(line_of(history_.back()) + "\r\n").size();
    picture.history = join(lines, "");
    return picture;
  }

 private:
  static int bounded(int count) { return std::clamp(count, 2, kMostCells); }
  VTermScreen* screen() const { return ::vterm_obtain_screen(terminal_.get()); }
  void write(std::string_view bytes) {
    ::vterm_input_write(terminal_.get(), bytes.data(), bytes.size());
  }

  // libvterm has no faint text, so its first alternative font stands for that.
  void write_style(std::string_view sequence) {
    const std::vector<std::string_view> codes = split(sequence.substr(2, sequence.size() - 3), ';');
    std::vector<std::string_view> changed;
    for (size_t i = 0, colour_end = 0; i < codes.size(); ++i) {
      const bool is_colour = i < colour_end;
      if (!is_colour && i + 1 < codes.size() &&
          (codes[i] == "38" || codes[i] == "48" || codes[i] == "58"))
        colour_end = i + (codes[i + 1] == "2" ? 5 : 3);
      changed.push_back(is_colour          ? codes[i]
                        : codes[i] == "2"  ? "11"
                        : codes[i] == "22" ? "22;10"
                                           : codes[i]);
    }
    write(concat("\033[", join(changed, ";"), "m"));
  }

  Cells cells_of(int row) const {
    int columns = 0;
    ::vterm_get_size(terminal_.get(), nullptr, &columns);
    Cells cells(static_cast<size_t>(columns));
    for (int column = 0; column < columns; ++column)
      ::vterm_screen_get_cell(screen(), {row, column}, &cells[column]);
    return cells;
  }

  std::string draw() const {
    int rows = 0;
    ::vterm_get_size(terminal_.get(), &rows, nullptr);
    std::string text;
    for (int row = 0; row < rows; ++row)
      text += concat(row == 0 ? "" : "\r\n", line_of(cells_of(row)));
    VTermPos cursor{};
    ::vterm_state_get_cursorpos(::vterm_obtain_state(terminal_.get()), &cursor);
    return concat(text, "\033[", cursor.row + 1, ";", cursor.col + 1, "H");
  }

  std::unique_ptr<VTerm, void (*)(VTerm*)> terminal_;
  VTermScreenCallbacks callbacks_{};
  std::deque<Cells> history_;
  bool is_alternate_ = false;
};

}  // namespace

Result<wire::Answered> perform(Work& /*work*/, const wire::DrawScreen& call) {
  ::alarm(kSecondsToDraw);
  if (call.output.empty()) return answer_with(wire::encode(wire::ScreenPicture()));
  Emulator emulator(call.output.front().size);
  for (const wire::TerminalOutput& each : call.output) emulator.take(each);
  return answer_with(wire::encode(emulator.picture()));
}

}  // namespace carrel::content
