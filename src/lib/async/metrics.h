#pragma once

#include <array>
#include <map>
#include <string>

#include "lib/base/system.h"

namespace carrel {

// A metric's name and help text. Metrics keeps views of both, so they must outlive it.
struct Metric {
  std::string_view name;
  std::string_view help;
};

// Counters and histograms, in Prometheus's text format. Labels, as in `route="exec"`, come from
// fixed lists and never from a caller, so they need no escaping and cannot grow without end.
class Metrics {
 public:
  void count(const Metric& metric, const std::string& labels);
  void observe(const Metric& metric, const std::string& labels, Clock::duration taken);

  std::string text() const;
  struct Bucket {
    // The bucket's upper bound. Unset for the last bucket, which has none.
    std::optional<double> up_to_seconds;
    uint64_t count = 0;
  };
  // A histogram summed over all labels. The counts are not cumulative: each observation is in
  // exactly one bucket.
  std::vector<Bucket> buckets(const Metric& metric) const;
  static std::string gauge_text(const Metric& metric, uint64_t value);

 private:
  static constexpr std::array kBoundsInSeconds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                               0.1,   0.25,   1.0,   5.0,  30.0};

  struct Series {
    uint64_t count = 0;
    double seconds = 0;
    std::array<uint64_t, kBoundsInSeconds.size()> within{};
  };
  struct Family {
    std::string_view help;
    bool is_histogram = false;
    std::map<std::string, Series> series;
  };

  std::map<std::string_view, Family> families_;
};

}  // namespace carrel
