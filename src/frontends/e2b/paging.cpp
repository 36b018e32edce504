#include "frontends/e2b/paging.h"
#include <algorithm>
#include "lib/base/text.h"

namespace carrel::frontends::e2b {

Result<std::vector<Booked>> page_of(Request& r, std::vector<Booked> all, bool oldest_first) {
  if (oldest_first) std::ranges::reverse(all);
  if (const std::string token = r.query.text(kNextToken.name); !token.empty()) {
    const auto parts = split(token, '-');
    const auto time = parts.size() == 2 ? parse_unsigned(parts[0]) : std::nullopt;
    if (!time)
      return fail(Code::invalid_request, "nextToken is not one of this server's",
                  "start again without it");
    const std::pair last(static_cast<int64_t>(*time), parts[1]);
    std::erase_if(all, [&](const Booked& each) {
      const std::pair position(each.booking->started_ms, std::string_view(each.key.id));
      return oldest_first ? position <= last : position >= last;
    });
  }
  const size_t limit = r.query.number(kLimit.name, kLimit.maximum);
  if (all.size() <= limit) return all;
  all.resize(limit);
  r.exchange.response.add_header("X-Next-Token",
                                 concat(all.back().booking->started_ms, "-", all.back().key.id));
  return all;
}

}  // namespace carrel::frontends::e2b
