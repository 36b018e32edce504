#include "remote/site.h"
#include "base/files.h"
#include "base/text.h"
#include "loop/log.h"
#include "loop/own_thread.h"
#include "loop/pipes.h"
#include "wire/tree.h"

namespace carrel::remote {
namespace {

Task<> see_off(std::shared_ptr<Ssh> ssh, std::string host, std::string cause) {
  const std::string said = co_await ssh->end();
  log_info("a connection to a provider ended",
           Details().add("host", host).add("cause", cause).add("last_words", said));
}

Task<> send_tree(std::shared_ptr<Channel> call, std::shared_ptr<WatchedFd> source) {
  bool open = true;
  for (std::string buffer; open;) {
    const std::string_view piece = co_await read_piece(source.get(), &buffer);
    open = !piece.empty();
    if (open) open = co_await call->write(wire::Stream::in, piece);
  }
  source->close();
  call->send(wire::Kind::eof, wire::Stream::in);
}

}  // namespace

Site::Site(Loop& loop, std::shared_ptr<Ssh> ssh, std::string bundles)
    : loop_(loop), ssh_(std::move(ssh)), own_bundles_(std::move(bundles)) {}

Task<Result<std::shared_ptr<Site>>> Site::connect(Loop* loop, ProviderSettings settings,
                                                  std::string install, std::string bundles,
                                                  Cancellation* cancellation) {
  CARREL_CO_TRY(const auto ssh,
                co_await Ssh::connect(loop, settings, std::move(install), cancellation));
  auto site = std::make_shared<Site>(*loop, ssh, std::move(bundles));
  Link::Options options;
  options.when_lost = {Code::provider_unavailable, "the connection ended",
                       "nothing was run; try again"};
  options.on_end = [loop, ssh, host = settings.host](const Error& cause) {
    loop->spawn(see_off(ssh, host, cause.message));
  };
  site->link_ = Link::start(*loop, ssh->take_stream(), std::move(options));
  cancellation->when_cancelled([weak = std::weak_ptr(site)] {
    if (const auto same = weak.lock(); same && !same->in_touch_)
      same->end("the daemon is stopping");
  });
  const Result<> greeted = co_await site->link_->greeting(std::chrono::seconds(30));
  if (!greeted && greeted.error().code == Code::version_mismatch)
    co_return fail(Code::version_mismatch, "its carrel-host is " + greeted.error().message,
                   "install all of Carrel's programs from one release, then run `carrel stop`");
  if (!greeted) {
    const std::string said = co_await ssh->end();
    co_return fail(
        Code::provider_unavailable,
        concat("carrel-host did not start there: ",
               said.empty() ? greeted.error().message : printable(trim(said))),
        "the account needs a ~/.local/state, or an $XDG_STATE_HOME, from which programs may run");
  }
  const Timer patience(*loop, std::chrono::seconds(30),
                       [&site] { site->end("it did not answer in time"); });
  const wire::HostCall identify = wire::IdentifySite{};
  Result<std::string> id = co_await site->ask(identify);
  if (id && (id->size() != 16 || !from_hex(*id)))
    id = fail(Code::provider_unavailable, "its file `site` is damaged",
              "restore it, or remove the folder that it is in");
  if (!id) site->end(id.error().message);
  CARREL_CO_TRY(site->id_, std::move(id));
  co_return site;
}

Task<Result<std::string>> Site::ask(wire::HostCall request) {
  const std::shared_ptr<Channel> channel = call(request);
  co_return co_await channel->reply();
}

Task<Result<>> Site::take_charge(std::vector<std::string> disks, size_t pool_size) {
  const auto job = [&] { return list_directory(own_bundles_); };
  CARREL_CO_TRY(std::vector<std::string> own, co_await on_own_thread(&loop_, job));
  const wire::HostCall request =
      wire::TakeCharge{std::move(disks), std::move(own), static_cast<uint32_t>(pool_size)};
  CARREL_CO_TRY(const std::string reply, co_await ask(request));
  CARREL_CO_TRY(const auto there, wire::decode<std::vector<std::string>>(reply));
  bundles_.insert(there.begin(), there.end());
  in_touch_ = call(wire::StayInTouch{});
  co_return Result<>();
}

Task<Result<>> Site::send_bundle(std::string folder) {
  const Mutex::Lock lock = co_await sending_.try_emplace(folder, loop_).first->second.lock();
  if (bundles_.contains(folder)) co_return Result<>();
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  set_nonblocking(pair.ours.get());
  const std::shared_ptr<Channel> putting = call(wire::PutBundle{folder});
  loop_.spawn(send_tree(putting, std::make_shared<WatchedFd>(loop_, std::move(pair.ours))));
  const auto job = [&] {
    const Fd sink = std::move(pair.theirs);
    return wire::pack_tree_to(resolve_against(own_bundles_, folder), sink.get());
  };
  const Result<> packed = co_await on_own_thread(&loop_, job);
  CARREL_CO_CHECK(co_await putting->reply());
  CARREL_CO_CHECK(packed);
  bundles_.insert(folder);
  log_info("sent a bundle", Details().add("site", id_).add("digest", "sha256:" + folder));
  co_return Result<>();
}

}  // namespace carrel::remote
