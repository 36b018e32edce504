#include "services/turns/model/model_faults.h"

#include <gtest/gtest.h>

namespace carrel::turns {
namespace {

TEST(ModelFaults, EndATurnOnlyWhenNoHarnessCouldMendThem) {
  struct Row {
    const char* name;
    std::vector<int> statuses;
    std::optional<unsigned> retries;
    bool ends;
  };
  for (const Row& row : {
           Row{"a wrong key, twice", {401, 401}, {}, false},
           Row{"a wrong key, three times", {401, 401, 401}, {}, true},
           Row{"a key that has worked", {200, 401, 401, 401}, {}, false},
           Row{"a busy server", {529, 529, 529}, {}, false},
           Row{"a busy server, with model.retries", {529, 529}, 0, true},
           Row{"a success between", {529, 200, 529}, 0, false},
           Row{"a prompt that is too long", {400, 413, 400}, 0, false},
       }) {
    ModelFaults faults;
    bool ends = false;
    for (const int status : row.statuses) {
      ModelReport report{.status = status};
      if (status != 200) report.failure = Failure{{Code::model_error}, status >= 500};
      ends = faults.take_report(true, report, row.retries, {});
    }
    EXPECT_EQ(ends, row.ends) << row.name;
  }
}

}  // namespace
}  // namespace carrel::turns
