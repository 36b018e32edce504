#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <map>
#include "lib/base/result.h"

// Encodes a message as its fields in order: integers little-endian at their own width, text and
// lists after a 32-bit count, an optional after a flag, a variant after its index. An enum must
// have a member `last`.
namespace carrel::wire {

class Writer {
 public:
  std::string take() && { return std::move(bytes_); }

  template <std::unsigned_integral T>
  void put(T value) {
    for (size_t i = 0; i < sizeof(T); ++i) bytes_ += static_cast<char>(uint64_t{value} >> (8 * i));
  }
  template <class T>
    requires std::is_enum_v<T>
  void put(T value) {
    put(std::to_underlying(value));
  }
  void put(std::monostate /*nothing*/) {}
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  void put(const std::map<std::string, std::string>& texts) {
    put(static_cast<uint32_t>(texts.size()));
    for (const auto& [key, text] : texts) {
      put(key);
      put(text);
    }
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class... T>
  void put(const std::variant<T...>& value) {
    put(static_cast<uint8_t>(value.index()));
    std::visit([this](const auto& held) { this->put(held); }, value);
  }
  template <class T>
    requires requires(const T& record) { record.fields(); }
  void put(const T& record) {
    std::apply([&](const auto&... field) { (this->put(field), ...); }, record.fields());
  }

 private:
  std::string bytes_;
};

// Decodes what Writer encodes. The input is not trusted: a count is checked against the bytes that
// are left before anything is allocated.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  bool finished_cleanly() const { return ok_ && rest_.empty(); }

  template <std::unsigned_integral T>
  void get(T& value) {
    uint64_t number = 0;
    const std::string_view bytes = take(sizeof(T));
    for (size_t i = 0; i < bytes.size(); ++i) {
      number |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    }
    if (std::same_as<T, bool> && number > 1) ok_ = false;
    value = static_cast<T>(number);
  }
  template <class T>
    requires std::is_enum_v<T>
  void get(T& value) {
    const auto number = next<std::underlying_type_t<T>>();
    if (number > std::to_underlying(T::last)) ok_ = false;
    if (ok_) value = static_cast<T>(number);
  }
  void get(std::monostate& /*nothing*/) {}
  void get(std::string& text) { text = take(next<uint32_t>()); }
  template <class T>
  void get(std::vector<T>& items) {
    const auto count = next<uint32_t>();
    if (count > rest_.size()) ok_ = false;
    items.clear();
    for (uint32_t i = 0; ok_ && i < count; ++i) get(items.emplace_back());
  }
  void get(std::map<std::string, std::string>& texts) {
    texts.clear();
    for (auto left = next<uint32_t>(); ok_ && left > 0; --left) get(texts[next<std::string>()]);
  }
  template <class T>
  void get(std::optional<T>& value) {
    value.reset();
    if (next<bool>()) value = next<T>();
  }
  template <class... T>
  void get(std::variant<T...>& value) {
    const auto wanted = next<uint8_t>();
    if (wanted >= sizeof...(T)) ok_ = false;
    size_t index = 0;
    ((index++ == wanted ? void(value = next<T>()) : void()), ...);
  }
  template <class T>
    requires requires(T& record) { record.fields(); }
  void get(T& record) {
    std::apply([&](auto&... field) { (this->get(field), ...); }, record.fields());
  }

 private:
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  std::string_view take(size_t count) {
    if (count > rest_.size()) ok_ = false;
    if (!ok_) return {};
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
  bool ok_ = true;
};

template <class T>
std::string encode(const T& message) {
  Writer writer;
  writer.put(message);
  return std::move(writer).take();
}

template <class T>
Result<T> decode(std::string_view bytes) {
  T message{};
  Reader reader(bytes);
  reader.get(message);
  if (!reader.finished_cleanly()) return fail(Code::protocol_error, "a message is malformed");
  return message;
}

}  // namespace carrel::wire
