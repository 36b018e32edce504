#include "egress/relay.h"

namespace carrel {

void Ends::cut() const {
  if (inside) inside->abort();
  if (outside) outside->abort();
}

Task<> pass_on(const Ends* ends, net::Socket* from, net::Socket* to) {
  const bool whole = co_await from->stream_to(to);
  if (whole) {
    to->end_output_like(*from);
  } else if (from->broken()) {
    // The bytes that came before the reset may explain it, so they are delivered first.
    co_await to->delivered();
    ends->cut();
  } else if (!to->peer_has_closed()) {
    ends->cut();
  } else {
    // `to`'s peer has closed, but the other direction may still have its last bytes to pass on.
    from->end_input();
  }
}

Task<> relay_both_ways(Loop* loop, const Ends* ends) {
  const SideTask outwards(*loop, pass_on(ends, ends->inside.get(), ends->outside.get()));
  co_await pass_on(ends, ends->outside.get(), ends->inside.get());
  co_await outwards.join();
}

}  // namespace carrel
