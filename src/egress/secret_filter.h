#pragma once

#include "egress/range_margins.h"
#include "egress/websocket_filter.h"
#include "lib/net/content_decoder.h"
#include "lib/net/proxy.h"

namespace carrel {

// Tells when a host answers 401, which a client inside would blame on its own lack of a login.
class LoginWatch : public net::ResponseFilter {
 public:
  Result<> take_head(net::Head& head, bool has_body) override;

  std::function<void()> on_refused;
};

// Keeps secrets out of one response. What it cannot read, it does not pass on.
class SecretFilter final : public LoginWatch {
 public:
  // Changes the request so that it asks for no response that could not be read.
  SecretFilter(std::shared_ptr<const Echoes> echoes, net::Head& request);

  Result<> take_head(net::Head& head, bool has_body) override;
  bool reads_body() const override { return true; }
  Result<std::string> take_body(std::string_view& input) override;
  bool has_output() const override { return decoder_ && decoder_->has_output(); }
  Result<std::string> take_end(net::Headers& trailers) override;

 private:
  void overwrite_in(net::Headers& headers) const;

  std::shared_ptr<const Echoes> echoes_;
  std::vector<std::string> asked_codings_;
  EchoFilter body_;
  RangeMargins margins_;
  bool has_body_ = false;
  std::unique_ptr<net::ContentDecoder> decoder_;
  std::optional<WebSocketFilter> frames_;
  // Set for a body that passes as it came, though it is unpacked to be checked: the part of it that
  // is still in doubt.
  std::optional<std::string> packed_;
};

}  // namespace carrel
