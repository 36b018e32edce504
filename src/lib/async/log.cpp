#include "lib/async/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kMostWaitingLines = 1024;

struct Log {
  Log() {
    logger->set_pattern("carrel: %Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
  }

  std::shared_ptr<spdlog::details::thread_pool> writer =
      std::make_shared<spdlog::details::thread_pool>(kMostWaitingLines, 1);
  std::shared_ptr<spdlog::logger> logger = std::make_shared<spdlog::async_logger>(
      "carrel", std::make_shared<spdlog::sinks::stderr_sink_mt>(), writer,
      spdlog::async_overflow_policy::overrun_oldest);
  bool as_json = false;
};

Log& the_log() {
  static Log log;
  return log;
}

void log(spdlog::level::level_enum level, std::string_view text, const Details& details) {
  std::string line;
  if (the_log().as_json) {
    // Drop the opening brace, which the logger's pattern has already written.
    line = Details().add("message", text).append(details).json().substr(1);
  } else {
    const std::string words = details.words();
    line = printable(concat(masked(text), words.empty() ? "" : " ", words));
  }
  the_log().logger->log(level, spdlog::string_view_t(line));
}

}  // namespace

void log_info(std::string_view text, const Details& details) {
  log(spdlog::level::info, text, details);
}
void log_error(std::string_view text, const Details& details) {
  log(spdlog::level::err, text, details);
}

void log_as_json() {
  the_log().as_json = true;
  the_log().logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)",
                                spdlog::pattern_time_type::utc);
}

}  // namespace carrel
