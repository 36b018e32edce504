#pragma once

#include <tuple>

// Lists the members of a value that crosses a process boundary, in wire order (see
// protocol/codec.h).
#define CARREL_FIELDS(...)                        \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace carrel {

// Makes one visitor out of several lambdas.
template <class... F>
struct Cases : F... {
  using F::operator()...;
};
template <class... F>
Cases(F...) -> Cases<F...>;

}  // namespace carrel
