#include "services/turns/model/answer_hold.h"

#include <gtest/gtest.h>

namespace carrel::turns {
namespace {

TEST(AnswerHold, KeepsBackWhatCouldNotBeTakenBack) {
  using namespace std::chrono_literals;
  struct Row {
    const char* name;
    HoldFacts facts;
    bool holds;
  };
  for (const Row& row : {
           Row{"no content yet", {}, true},
           Row{"no content for long", {.streaming_for = 30s}, false},
           Row{"text", {.has_content = true}, false},
           Row{"text after a fault", {.has_content = true, .follows_shown_fault = true}, true},
           Row{"an error", {.is_shown = true, .has_error = true, .streaming_for = 1h}, true},
           Row{"a slow call",
               {.is_shown = true, .has_call = true, .streaming_for = 3min, .silent_for = 3min},
               true},
           Row{"a call after long retries",
               {.has_call = true, .streaming_for = 5s, .silent_for = 4min},
               true},
           Row{"a call that the harness would give up on",
               {.has_call = true, .streaming_for = 4min, .silent_for = 4min},
               false},
           Row{"a huge call", {.has_call = true, .held_bytes = size_t{8} << 20U}, false},
           Row{"a whole call", {.has_content = true, .has_call = true, .is_whole = true}, false},
       })
    EXPECT_EQ(should_hold(row.facts), row.holds) << row.name;
}

}  // namespace
}  // namespace carrel::turns
