#pragma once

#include <functional>
#include <string>
#include "lib/base/result.h"

namespace carrel::frontends::e2b {

// Reads multipart/form-data in pieces of any size, and in constant memory. Beast has no parser for
// it.
class FormReader {
 public:
  struct Handlers {
    // The name is the whole path, and may be empty.
    std::function<Result<>(const std::string& name)> begin_file;
    std::function<void(std::string_view)> add;
  };

  static Result<FormReader> for_type(std::string_view content_type, Handlers handlers);

  Result<> feed(std::string_view bytes);
  Result<> finish() const;

 private:
  enum class Place : uint8_t { preamble, headers, content, epilogue };

  FormReader(std::string delimiter, Handlers handlers)
      : delimiter_(std::move(delimiter)), handlers_(std::move(handlers)) {}
  // These two consume bytes from the start of `rest`, and return false if they need more input.
  bool pass_content(std::string_view& rest);
  Result<bool> read_headers(std::string_view& rest);

  std::string delimiter_;
  Handlers handlers_;
  Place place_ = Place::preamble;
  // The first delimiter need not follow a line break, as the others do.
  std::string pending_ = "\r\n";
};

}  // namespace carrel::frontends::e2b
