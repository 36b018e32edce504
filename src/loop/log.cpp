#include "loop/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/text.h"

namespace carrel {
namespace {

void log(spdlog::level::level_enum level, std::string_view text) {
  static spdlog::logger logger = [] {
    spdlog::logger made("carrel", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("carrel: %Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  logger.log(level, spdlog::string_view_t(printable(text)));
}

}  // namespace

void log_info(std::string_view text) { log(spdlog::level::info, text); }
void log_error(std::string_view text) { log(spdlog::level::err, text); }

}  // namespace carrel
