#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace carrel::local {

// How many watches one part of Carrel may use. The user's editor needs inotify too.
uint64_t share_of_inotify_watches();

// Reads one batch of events. Returns false if there was none.
bool read_inotify_events(
    int events, const std::function<void(int watch, uint32_t mask, std::string_view name)>& take);

}  // namespace carrel::local
