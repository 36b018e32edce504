#pragma once

#include "lib/net/event_stream.h"
#include "services/turns/outcome.h"

namespace carrel::turns {

// Parses the responses of the three model APIs. Nothing here does any I/O.

// The failure for a response whose HTTP status is not 2xx.
Failure refusal_by_model(int status, std::string_view body);

// Parses a 2xx response incrementally, as the gateway forwards it.
class AnswerReader {
 public:
  // With `may_be_empty`, a finished answer needs neither a text nor a call.
  AnswerReader(bool is_stream, size_t request_size, bool may_be_empty = true)
      : is_stream_(is_stream), request_size_(request_size), may_be_empty_(may_be_empty) {}

  void feed(std::string_view bytes);
  // Call this once, when nothing more comes.
  void finish();

  // The usage so far.
  Usage usage() const;
  bool is_whole() const { return is_whole_; }
  // Whether the answer has anything that a harness would show or act on, including thoughts.
  bool has_begun() const { return has_thought_ || has_result(); }
  bool has_result() const { return has_text_ || has_call_; }
  bool has_call() const { return has_call_; }
  // These two are valid after finish(). is_foreign() means that the body is a web page.
  bool is_empty() const { return is_empty_; }
  bool is_foreign() const;
  // Whether the answer says why the model stopped.
  bool has_ending() const { return has_ending_; }
  // An error or a refusal inside the answer.
  const std::optional<Failure>& failure() const { return failure_; }
  // Set if the model stopped before it had finished, as at its output limit. A harness may
  // continue.
  const std::optional<Failure>& shortfall() const { return shortfall_; }

 private:
  void take(const json::value& message);
  void take_usage(const json::object* usage);
  void take_content(const json::object* message);
  void take_blocks(const json::array* blocks);
  void take_block(const json::object* block);
  void take_ending(const std::string& reason);
  void take_error(const json::object* message);

  bool is_stream_;
  size_t request_size_;
  bool may_be_empty_;
  size_t text_size_ = 0;
  net::EventStreamReader events_{kLargestJson};
  std::string body_;
  std::optional<uint64_t> input_;
  std::optional<uint64_t> output_;
  bool is_whole_ = false;
  bool is_empty_ = false;
  bool has_ending_ = false;
  // The answer has its API's content field, so a lack of content means that it is really empty.
  bool has_known_shape_ = false;
  bool has_thought_ = false;
  bool has_text_ = false;
  bool has_call_ = false;
  std::optional<Failure> failure_;
  std::optional<Failure> shortfall_;
};

}  // namespace carrel::turns
