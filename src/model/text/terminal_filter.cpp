#include "model/text/terminal_filter.h"

namespace carrel {

std::string TerminalFilter::pass(std::string_view bytes, std::string* without_strings) {
  std::string passed;
  parser_.feed(bytes, [&](TerminalParser::Piece kind, std::string_view piece) {
    if (kind != TerminalParser::Piece::text && asks_for_private_text(piece)) return;
    if (kind != TerminalParser::Piece::text) modes_.take(piece);
    if (kind != TerminalParser::Piece::string && without_strings != nullptr)
      *without_strings += piece;
    passed += piece;
  });
  return passed;
}

}  // namespace carrel
