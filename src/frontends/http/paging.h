#pragma once

#include <array>

#include "frontends/http/route.h"

// A list has the form {"NAME": […], "next_cursor"}. The cursor encodes the last item's key, so
// items that are added or removed between pages do not shift the others.
namespace carrel::frontends::http {

inline constexpr auto kPaging = std::to_array<Parameter>({
    {"limit", Parameter::Type::integer, false, "The most items to return. Default 100.", 1, 1000},
    {"cursor", Parameter::Type::string, false, "The next_cursor of the page before."},
});

struct Page {
  // Items come after this key.
  std::string after;
  size_t limit = 0;
};
Result<Page> page_asked(const Exchange& exchange);

using KeyOf = std::function<std::string(const json::object& item)>;
// `items` need not be sorted. If there is a further page, `items` must include at least one item of
// it, or `is_cut_short` must say so.
Handled reply_page(Exchange* exchange, std::string_view name, json::array items, KeyOf key_of,
                   bool is_cut_short = false);

}  // namespace carrel::frontends::http
