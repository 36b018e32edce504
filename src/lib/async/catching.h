#pragma once

#include "lib/async/loop.h"
#include "lib/base/text.h"

namespace carrel {

// Turns an exception into an error, for work whose caller must clean up whatever happens.
template <class T>
Task<Result<>> catching(Task<T> task) {
  try {
    if constexpr (std::is_void_v<T>) {
      co_await std::move(task);
      co_return Result<>();
    } else {
      co_return co_await std::move(task);
    }
  } catch (const std::exception& thrown) {
    co_return fail(Code::io_error, concat("an internal error: ", thrown.what()),
                   "this is a fault in Carrel; please report it");
  }
}

}  // namespace carrel
