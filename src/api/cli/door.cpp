#include "api/cli/door.h"

namespace carrel::api {

Task<> serve_call(const Door* door, std::shared_ptr<Channel> client, std::string request) {
  Result<wire::DaemonCall> call = wire::decode<wire::DaemonCall>(request);
  if (!call) {
    client->answer<wire::Finish>(std::unexpected(call.error()));
    co_return;
  }
  Reply reply =
      std::visit([&](auto& each) { return serve({door, client}, std::move(each)); }, *call);
  const Result<wire::Finish> outcome = co_await std::move(reply);
  client->answer(outcome);
}

}  // namespace carrel::api
