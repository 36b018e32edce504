#include "frontends/http/request_reader.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel::frontends::http {
namespace {

constexpr auto kLongestPauseInBody = std::chrono::seconds(30);
constexpr auto kLongestTextBody = std::chrono::seconds(120);

}  // namespace

Task<> RequestReader::invite_body() {
  if (!std::exchange(invited_, true) && !reader_.finished() &&
      head().lists("expect", "100-continue"))
    co_await socket_->write("HTTP/1.1 100 Continue\r\n\r\n");
}

Task<Result<>> RequestReader::make_room(size_t size) {
  room_ = {};
  return budgets_.room_for_message(&room_, payer_, size);
}

Task<Result<std::string>> RequestReader::read_text(size_t limit, std::string_view what) {
  const auto too_large = [&] {
    return fail(Code::too_large, concat(what, " is over the limit of ", format_size(limit)),
                "send large content through the files route, which has no limit");
  };
  if (head().content_length.value_or(0) > limit) co_return too_large();
  if (reader_.finished()) {
    if (keeps_body_) held_body_.emplace();
    co_return "";
  }
  const std::optional<uint64_t> length = head().content_length;
  CARREL_CO_CHECK(co_await make_room(length.value_or(0)));
  co_await invite_body();
  socket_->limit_waits(kLongestPauseInBody, Clock::now() + kLongestTextBody);
  std::string text;
  text.reserve(length.value_or(0));
  while (!reader_.finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader_.read_body());
    if (text.size() + piece.size() > limit) co_return too_large();
    text += piece;
    if (!length) CARREL_CO_CHECK(co_await budgets_.room_for_rest(&room_, payer_, text.size()));
  }
  socket_->limit_waits(std::nullopt, std::nullopt);
  Budgets::fit(room_, text);
  if (keeps_body_) held_body_ = text;
  co_return text;
}

Task<Result<json::value>> RequestReader::read_json(bool passes_on) {
  CARREL_CO_TRY(const std::string text, co_await read_text(kLargestJson, "the JSON body"));
  if (trim(text).empty()) co_return json::value();
  const auto parse = [&] {
    // Numbers keep their spelling in a tool's arguments over MCP, and in a client tool's result on
    // either of its routes.
    return passes_on
               ? parse_json(text, "the body", {kWholeJson})
               : parse_json(text, "the body", {"params/arguments", "resume/result", "result"});
  };
  if (text.size() <= kLargestJsonOnLoop) co_return parse();
  co_return co_await parser_.run(parse);
}

Task<Result<uint64_t>> RequestReader::pass_body_to(net::Socket* other, Framing framing) {
  co_await invite_body();
  socket_->limit_waits(kLongestPauseInBody, std::nullopt);
  const auto before = [&](uint64_t size) {
    return framing.before != nullptr ? framing.before(size) : "";
  };
  uint64_t total = head().content_length.value_or(0);
  bool open = true;
  if (total > 0) {
    const std::string start = before(total);
    co_await other->write(start);
    CARREL_CO_CHECK(co_await reader_.pass_body_to(other));
    open = co_await other->write(framing.after);
  }
  while (open && !reader_.finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader_.read_body());
    const std::string framed =
        piece.empty() ? "" : concat(before(piece.size()), piece, framing.after);
    total += piece.size();
    open = co_await other->write(framed);
  }
  if (!open) co_return fail(Code::io_error, "the body was not taken");
  co_return total;
}

Task<Result<std::string_view>> RequestReader::read_piece(bool patient) {
  co_await invite_body();
  if (!patient) socket_->limit_waits(kLongestPauseInBody, std::nullopt);
  co_return co_await reader_.read_body();
}

}  // namespace carrel::frontends::http
