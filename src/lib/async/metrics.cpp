#include "lib/async/metrics.h"

#include <charconv>

#include "lib/base/text.h"

namespace carrel {
namespace {

std::string decimal(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}

std::string heading(std::string_view name, std::string_view help, std::string_view type) {
  return concat("# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
}

}  // namespace

void Metrics::count(const Metric& metric, const std::string& labels) {
  Family& family = families_[metric.name];
  family.help = metric.help;
  ++family.series[labels].count;
}

void Metrics::observe(const Metric& metric, const std::string& labels, Clock::duration taken) {
  count(metric, labels);
  Family& family = families_[metric.name];
  family.is_histogram = true;
  Series& series = family.series[labels];
  const double seconds = std::chrono::duration<double>(taken).count();
  series.seconds += seconds;
  for (size_t i = 0; i < kBoundsInSeconds.size(); ++i)
    series.within[i] += uint64_t{seconds <= kBoundsInSeconds[i]};
}

std::string Metrics::text() const {
  std::string text;
  for (const auto& [name, family] : families_) {
    text += heading(name, family.help, family.is_histogram ? "histogram" : "counter");
    for (const auto& [labels, series] : family.series) {
      if (!family.is_histogram) {
        text += concat(name, "{", labels, "} ", series.count, "\n");
        continue;
      }
      for (size_t i = 0; i < kBoundsInSeconds.size(); ++i) {
        text += concat(name, "_bucket{", labels, ",le=\"", decimal(kBoundsInSeconds[i]), "\"} ",
                       series.within[i], "\n");
      }
      text += concat(name, "_bucket{", labels, ",le=\"+Inf\"} ", series.count, "\n");
      text += concat(name, "_sum{", labels, "} ", decimal(series.seconds), "\n");
      text += concat(name, "_count{", labels, "} ", series.count, "\n");
    }
  }
  return text;
}

std::vector<Metrics::Bucket> Metrics::buckets(const Metric& metric) const {
  std::vector<Bucket> all(kBoundsInSeconds.size() + 1);
  for (size_t i = 0; i < kBoundsInSeconds.size(); ++i) all[i].up_to_seconds = kBoundsInSeconds[i];
  if (!families_.contains(metric.name)) return all;
  for (const auto& [labels, series] : families_.at(metric.name).series) {
    for (size_t i = 0; i < all.size(); ++i)
      all[i].count += (i < series.within.size() ? series.within[i] : series.count) -
                      (i > 0 ? series.within[i - 1] : 0);
  }
  return all;
}

std::string Metrics::gauge_text(const Metric& metric, uint64_t value) {
  return concat(heading(metric.name, metric.help, "gauge"), metric.name, " ", value, "\n");
}

}  // namespace carrel
