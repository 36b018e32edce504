#pragma once

#include <bitset>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace carrel {

// What to mask of a value such as "Basic dXNlcjpwYXNz". A user's name or a password by itself
// counts only if it is too random to be in a package by chance, where masking would corrupt it.
std::vector<std::string> secrets_in_authorization(std::string_view value);

// The forms in which a server may give secrets back: as they are, escaped for JSON, URLs or HTML,
// in UTF-16, and in hex or base64, which may be broken into lines.
class Echoes {
 public:
  explicit Echoes(std::span<const std::string> secrets);

  bool empty() const { return forms_.empty(); }
  size_t longest() const { return longest_; }
  // The start and the size of each piece of a form in `text`. This looks at only a few of its
  // bytes.
  std::vector<std::pair<size_t, size_t>> find_in(std::string_view text) const;
  // How many bytes at the end of `text` may be the start of a form.
  size_t unfinished_in(std::string_view text) const;
  // Returns `text` with each form overwritten.
  std::string overwritten(std::string text) const;

 private:
  using Spans = std::vector<std::pair<size_t, size_t>>;
  // Adds the forms that are in one piece. Returns whether a part of an encoded one was seen too.
  bool search(std::string_view text, size_t first_form, Spans& found) const;
  size_t unfinished_from(size_t first_form, std::string_view text) const;

  std::vector<std::string> forms_;
  // The forms from this one on are in hex or base64.
  size_t first_encoded_ = 0;
  size_t longest_ = 0;
  // Every form has one of its groups of four bytes at a multiple of this, wherever it lies.
  size_t stride_ = SIZE_MAX;
  struct Group {
    uint32_t bytes = 0;
    uint32_t form = 0;
    uint32_t offset = 0;
  };
  std::vector<Group> groups_;
  std::bitset<size_t{1} << 15U> hashes_;
};

// Overwrites each secret that a server sends back, keeping the stream's length.
class EchoFilter {
 public:
  explicit EchoFilter(std::shared_ptr<const Echoes> echoes) : echoes_(std::move(echoes)) {}

  // Returns the bytes that can be passed on. A tail that may be the start of a secret is held back.
  std::string pass(std::string_view bytes);
  // Returns the held bytes, for when no more input comes. If more does come, the rest of that
  // secret is still overwritten.
  std::string release();

  bool holds_back() const { return !held_.empty(); }
  bool has_found() const { return has_found_; }

 private:
  std::shared_ptr<const Echoes> echoes_;
  // The latest bytes, unmasked, as far back as a secret could have started.
  std::string seen_;
  std::string held_;
  bool has_found_ = false;
};

}  // namespace carrel
