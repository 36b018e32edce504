#pragma once

#include "core/agent_settings.h"
#include "net/event_stream.h"
#include "turns/outcome.h"

namespace carrel::turns {

// What the model gateway knows of the three APIs. Nothing here does any I/O.

// The real key serves these routes alone, and none that keeps files or manages an account.
enum class Errand : uint8_t { generate, look_up };
std::optional<Errand> errand_of(ModelApi api, std::string_view method, std::string_view path);
// A base that ends in a version takes the place of the one that the target starts with.
std::string upstream_url(std::string_view base, std::string_view target);
std::pair<std::string, std::string> key_header(ModelApi api, const std::string& key);

// The names under which a request offers tools.
std::vector<std::string> tools_offered(const json::value& body);
// Those of `wanted` that are not among them, whatever prefix the harness has added.
std::vector<std::string> tools_left_out(std::span<const std::string> wanted,
                                        std::span<const std::string> offered);
// Whether one string of the body has them both.
bool carries(const json::value& body, std::string_view mark, std::string_view text);

bool is_passing_status(int status);
// For an answer whose status is no success.
Failure refusal_by_model(int status, std::string_view body);

// Reads a successful answer as it goes by.
class AnswerReader {
 public:
  AnswerReader(bool is_stream, size_t request_size)
      : is_stream_(is_stream), request_size_(request_size) {}

  void feed(std::string_view bytes);
  // Call this once, when nothing more comes.
  void finish();

  // So far.
  Usage usage() const;
  bool is_whole() const { return is_whole_; }
  // An error or a refusal within it.
  const std::optional<Failure>& failure() const { return failure_; }
  // If the model stopped before it had finished, as at its limit on output. A harness may go on.
  const std::optional<Failure>& shortfall() const { return shortfall_; }

 private:
  void take(const json::value& message);
  void take_usage(const json::object* usage);
  void take_ending(const std::string& reason);

  bool is_stream_;
  size_t request_size_;
  size_t text_size_ = 0;
  net::EventStreamReader events_{kLargestJson};
  std::string body_;
  std::optional<uint64_t> input_;
  std::optional<uint64_t> output_;
  bool is_whole_ = false;
  std::optional<Failure> failure_;
  std::optional<Failure> shortfall_;
};

}  // namespace carrel::turns
