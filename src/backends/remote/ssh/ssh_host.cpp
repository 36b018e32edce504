#include "backends/remote/ssh/ssh_host.h"
#include "backends/remote/pacing.h"
#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "protocol/launcher_calls.h"
#include "protocol/tree.h"

namespace carrel::remote {
namespace {

Task<> end_shell_and_log(std::shared_ptr<Shell> shell, std::string place, std::string cause) {
  const Shell::ExitInfo exit_info = co_await shell->end();
  log_info("a connection to a provider ended",
           Details().add("host", place).add("cause", cause).add("last_words", exit_info.said));
}

Task<> send_tree(std::shared_ptr<Channel> call, std::shared_ptr<WatchedFd> source) {
  co_await call->write_from(wire::Stream::in, source.get());
  source->close();
  call->send(wire::Kind::eof, wire::Stream::in);
}

}  // namespace

SshHost::SshHost(Loop& loop, std::shared_ptr<Shell> shell, std::string bundles)
    : loop_(loop), shell_(std::move(shell)), own_bundles_(std::move(bundles)) {}

Task<Result<std::shared_ptr<SshHost>>> SshHost::open(Loop* loop, std::shared_ptr<Shell> shell,
                                                     Options options, Cancellation* cancellation) {
  auto ssh_host = std::make_shared<SshHost>(*loop, shell, options.bundles);
  Link::Options link_options;
  link_options.when_lost = {Code::provider_unavailable, "the connection ended",
                            "nothing was run; try again"};
  link_options.on_end = [loop, shell, place = options.place](const Error& cause) {
    loop->spawn(end_shell_and_log(shell, place, cause.message));
  };
  Result<Fd> stream = shell->take_stream();
  if (options.is_paced) stream = pace_stream(*loop, std::move(*stream));
  if (!stream) {
    co_await shell->end();
    co_return std::unexpected(stream.error());
  }
  ssh_host->link_ = Link::start(*loop, std::move(*stream), std::move(link_options));
  cancellation->when_cancelled([weak = std::weak_ptr(ssh_host)] {
    if (const auto same = weak.lock(); same && !same->keep_alive_)
      same->end("the daemon is stopping");
  });
  const Result<> greeted = co_await ssh_host->link_->greeting(std::chrono::seconds(30));
  if (!greeted && greeted.error().code == Code::version_mismatch)
    co_return fail(Code::version_mismatch, "its carrel-host is " + greeted.error().message,
                   "install all of Carrel's programs from one release, then run `carrel stop`");
  if (!greeted) {
    const Shell::ExitInfo exit_info = co_await shell->end();
    co_return fail(
        Code::provider_unavailable,
        concat("carrel-host did not start there: ", greeted.error().message, exit_info.reason()),
        options.identity.name.empty()
            ? "the account needs a ~/.local/state, or an $XDG_STATE_HOME, from which programs may "
              "run"
            : concat("programs must be able to run from ", wire::kRentedFolder,
                     ", and the stream must carry every byte as it is"));
  }
  const Timer patience(*loop, std::chrono::seconds(30),
                       [&ssh_host] { ssh_host->end("it did not answer in time"); });
  const wire::HostCall identify = options.identity;
  Result<std::string> id = co_await ssh_host->ask(identify);
  if (id && (id->size() != 16 || !from_hex(*id)))
    id = fail(Code::provider_unavailable, "its file `site` is damaged",
              "restore it, or remove the folder that it is in");
  if (!id) ssh_host->end(id.error().message);
  CARREL_CO_TRY(ssh_host->id_, std::move(id));
  if (!options.identity.name.empty()) ssh_host->id_ = kCloudDiskPrefix;
  co_return ssh_host;
}

Task<> SshHost::close(std::string cause) {
  end(cause);
  co_await shell_->end();
}

Task<Result<std::string>> SshHost::ask(wire::HostCall request) {
  const std::shared_ptr<Channel> channel = call(request);
  co_return co_await channel->reply();
}

Task<Result<>> SshHost::claim_state_folder(std::vector<std::string> disks, size_t pool_size) {
  const auto job = [&] { return list_directory(own_bundles_); };
  CARREL_CO_TRY(std::vector<std::string> own, co_await on_own_thread(&loop_, job));
  const wire::HostCall request =
      wire::ClaimStateFolder{std::move(disks), std::move(own), static_cast<uint32_t>(pool_size)};
  CARREL_CO_TRY(const std::string reply, co_await ask(request));
  CARREL_CO_TRY(const auto there, wire::decode<std::vector<std::string>>(reply));
  bundles_.insert(there.begin(), there.end());
  keep_alive_ = call(wire::KeepAlive{});
  co_return Result<>();
}

Task<Result<>> SshHost::send_bundle(std::string folder) {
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
