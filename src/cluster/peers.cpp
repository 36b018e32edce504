#include "cluster/peers.h"

#include "lib/async/own_thread.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/net/tcp.h"

namespace carrel::cluster {

namespace {

using namespace std::chrono_literals;

constexpr auto kLongestConnecting = 2s;
constexpr auto kLongestAnswer = 30s;

Task<Result<json::value>> read_json_body(net::HttpReader* response) {
  std::string body;
  while (!response->finished()) {
    const Result<std::string_view> piece = co_await response->read_body();
    if (!piece) co_return link_to_node_broke();
    if (body.append(*piece).size() > kLargestJson)
      co_return fail(Code::too_large,
                     concat("a node's answer is over the limit of ", format_size(kLargestJson)));
  }
  co_return body.empty() ? json::value() : parse_json(body, "a node's answer");
}

}  // namespace

net::Headers::value_type on_behalf_of(const Authority& who) {
  return {std::string(kOnBehalfHeader),
          who.token.empty() ? std::string(kOnBehalfOfOwner) : who.token};
}

std::unexpected<Error> link_to_node_broke() {
  return fail(Code::sandbox_lost, "the link to the conversation's node broke during the call",
              "the call may have run in part, and is not repeated");
}

Task<Result<std::shared_ptr<net::Socket>>> Peers::connect(std::string address) {
  if (std::shared_ptr<net::Socket> kept = idle_.take(address)) co_return kept;
  const auto unreachable = [&](std::string_view cause) {
    return node_unavailable(concat("the node at ", address, " cannot be reached: ", cause));
  };
  CARREL_CO_TRY(const Address place, parse_listen_address(address));
  std::optional<IpAddress> number = IpAddress::parse(place.host);
  if (!number) {
    const auto job = [&] { return net::look_up(place.host); };
    const auto found = co_await on_own_thread(&loop_, job);
    if (!found) co_return unreachable(found.error().message);
    number = found->front();
  }
  Fd started = net::start_connecting(number.value(), place.port, 1);
  if (!started) co_return unreachable(::strerrordesc_np(errno));
  net::tune_connection(started);
  const auto socket = std::make_shared<net::Socket>(loop_, std::move(started));
  const Timer patience(loop_, kLongestConnecting, [&socket] { socket->close(); });
  const int error = co_await socket->connected();
  Result<> secured;
  if (error == 0) secured = co_await socket->connect_tls(&tls_, "node");
  if (socket->get() < 0) co_return unreachable("it did not answer in time");
  if (error != 0 || !secured)
    co_return unreachable(error != 0 ? ::strerrordesc_np(error) : secured.error().message);
  open_.emplace(address, socket);
  co_return socket;
}

void Peers::keep(const std::string& address, std::shared_ptr<net::Socket> socket) {
  if (socket->get() >= 0 && socket->unread().empty()) idle_.keep(address, std::move(socket));
}

void Peers::check(std::span<const Node> nodes) {
  idle_.drop_expired();
  std::erase_if(open_, [](const auto& each) { return each.second.expired(); });
  for (const auto& [address, weak] : std::multimap(open_)) {
    const auto is_there = [&](const Node& node) { return node.is_live && node.address == address; };
    if (const auto socket = weak.lock(); socket && std::ranges::none_of(nodes, is_there))
      socket->close();
  }
}

Task<Result<>> send_request(net::Socket* socket, net::HttpReader* response, std::string line,
                            net::Headers headers) {
  headers.emplace_back("host", "node");
  const std::string head = net::format_head(line + " HTTP/1.1", headers);
  co_await socket->write(head);
  const Result<> read = co_await response->read_head();
  co_return read ? read : link_to_node_broke();
}

Task<Error> refusal_of(net::HttpReader* response) {
  const Result<json::value> body = co_await read_json_body(response);
  if (!body) co_return body.error();
  const json::object* error = object_at(body->if_object(), "error");
  co_return Error{parse_code(text_at(error, "code")).value_or(Code::io_error),
                  text_at(error, "message"), text_at(error, "hint")};
}

Task<Result<json::value>> Peers::ask(std::string address, Authority who, std::string method,
                                     std::string target) {
  CARREL_CO_TRY(const auto socket, co_await connect(address));
  const Timer patience(loop_, kLongestAnswer, [&socket] { socket->close(); });
  net::HttpReader response(*socket, net::HttpReader::Kind::response);
  const net::Headers headers{on_behalf_of(who)};
  CARREL_CO_CHECK(
      co_await send_request(socket.get(), &response, concat(method, " ", target), headers));
  if (response.head().status / 100 != 2) co_return std::unexpected(co_await refusal_of(&response));
  CARREL_CO_TRY(json::value body, co_await read_json_body(&response));
  if (response.head().keep_alive) keep(address, socket);
  co_return body;
}

}  // namespace carrel::cluster
