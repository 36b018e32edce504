#include "remote/ssh.h"
#include <sys/utsname.h>
#include <unistd.h>
#include <algorithm>
#include "base/files.h"
#include "base/text.h"
#include "core/daemon_settings.h"
#include "crypto/crypto.h"
#include "loop/own_thread.h"
#include "loop/pipes.h"
#include "wire/host_calls.h"

namespace carrel::remote {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestStall = 30s;
constexpr size_t kLongestBanner = size_t{64} << 10U;

std::unexpected<Error> unreachable(std::string message, std::string hint = {}) {
  return fail(Code::provider_unavailable, std::move(message), std::move(hint));
}

std::string hint_for(std::string_view complaint) {
  if (complaint.contains("HAS CHANGED") || complaint.contains("has changed"))
    return "its host key has changed: find out why before you replace it in known_hosts";
  if (complaint.contains("Host key verification failed"))
    return "log in to it once by hand, as the daemon's user, to check and store its host key";
  if (complaint.contains("Permission denied ("))
    return "it needs a key that asks for no passphrase: name one with -i in `options`, or start "
           "the daemon with an agent";
  return "check that ssh reaches it from the daemon's account, with no prompt";
}

}  // namespace

struct Ssh::Programs {
  std::vector<std::string> contents;
  std::string hash;

  static Result<Programs> read() {
    Programs programs;
    Sha256 hash;
    for (const std::string_view name : wire::kHostPrograms) {
      CARREL_TRY(const std::string path, sibling_program(name));
      CARREL_TRY(programs.contents.emplace_back(), read_file(path, SIZE_MAX));
      hash.add(programs.contents.back());
    }
    programs.hash = to_hex(hash.bytes()).substr(0, 24);
    return programs;
  }

  // One line with no single quote or backslash, which any login shell passes on as it is. All that
  // varies in it is digits of our own. Each file waits for the word before it, since `head` may
  // read ahead.
  std::string script(const std::string& install, const std::string& mark) const {
    std::string text = concat(
        "umask 077; d=${XDG_STATE_HOME:-$HOME/.local/state}/carrel-host/", install,
        "; p=$d/programs/", hash, R"(; say() { echo; echo )", mark,
        R"( "$@"; }; say $(uname -sm); read go || exit; )",
        R"(if [ -x "$p/carrel-host" ]; then say has; else t=$p.$$; mkdir -p "$t" || exit; say lacks; )");
    for (size_t i = 0; i < contents.size(); ++i) {
      const std::string file = concat("\"$t/", wire::kHostPrograms.at(i), "\"");
      text += concat("head -c ", contents[i].size(), " >", file, " && [ $(wc -c <", file, ") -eq ",
                     contents[i].size(), " ] && chmod 755 ", file,
                     R"( || { rm -rf "$t"; exit 1; }; say got; )");
    }
    return concat(
        "exec sh -c '", text,
        R"(sync "$t"/*; [ -d "$p" ] || mv "$t" "$p"; rm -rf "$t"; fi; read go || exit; exec "$p/carrel-host" "$d"')");
  }
};

Ssh::Ssh(Loop& loop, pid_t pid, Fd stream, Fd complaints)
    : loop_(loop),
      process_(loop, pid),
      stream_(loop, std::move(stream)),
      complaints_(loop, std::move(complaints)),
      changed_(loop) {}

Task<Result<std::shared_ptr<Ssh>>> Ssh::connect(Loop* loop, ProviderSettings settings,
                                                std::string install, Cancellation* cancellation) {
  CARREL_CO_TRY(const Programs programs, co_await on_own_thread(loop, &Programs::read));
  const std::string mark = "carrel-" + random_id();
  // Of two values for one setting, ssh takes the first.
  std::vector<std::string> argv{"/usr/bin/env", "ssh", "-T", "-e", "none"};
  for (const std::string_view setting : kFixedSshSettings) argv.push_back(concat("-o", setting));
  argv.insert(argv.end(), settings.options.begin(), settings.options.end());
  argv.insert(argv.end(),
              {"-oConnectTimeout=15", "--", settings.host, programs.script(install, mark)});
  std::vector<std::string> variables = environment_variables(kHostVariables);
  for (std::string& each : environment_variables(kSshVariables))
    variables.push_back(std::move(each));

  CARREL_CO_TRY(SocketPair stream, make_bulk_socket_pair());
  CARREL_CO_TRY(Pipe complaints, make_pipe());
  const std::array descriptors{stream.theirs.get(), stream.theirs.get(), complaints.write.get()};
  CARREL_CO_TRY(const pid_t pid, spawn_program(argv, variables, descriptors));
  stream.theirs.reset();
  complaints.write.reset();
  set_nonblocking(stream.ours.get());
  set_nonblocking(complaints.read.get());
  auto ssh = std::make_shared<Ssh>(*loop, pid, std::move(stream.ours), std::move(complaints.read));
  loop->spawn(watch(ssh));
  cancellation->when_cancelled([weak = std::weak_ptr(ssh)] {
    if (const auto same = weak.lock()) same->stream_.close();
  });
  Result<> ready = co_await ssh->set_up(&programs, mark);
  if (ready) co_return ssh;
  const std::string said = co_await ssh->end();
  if (!ready.error().hint.empty()) co_return std::unexpected(ready.error());
  // A warning of a changed key takes a screen, and its last lines say what matters.
  const auto lines = split(said, '\n');
  std::string last;
  for (size_t i = lines.size() - std::min<size_t>(lines.size(), 2); i < lines.size(); ++i)
    last += concat(" ", trim(lines[i]));
  co_return unreachable(concat(ready.error().message, last.empty() ? "" : ":", printable(last)),
                        hint_for(said));
}

Task<> Ssh::watch(std::shared_ptr<Ssh> self) {
  const auto collect = [](std::shared_ptr<Ssh> ssh) -> Task<> {
    for (std::string buffer;;) {
      const std::string_view piece = co_await read_piece(&ssh->complaints_, &buffer);
      if (piece.empty()) co_return;
      ssh->last_words_ += piece;
      ssh->last_words_.erase(
          0, ssh->last_words_.size() - std::min<size_t>(ssh->last_words_.size(), 4096));
    }
  };
  const SideTask collecting(self->loop_, collect(self));
  co_await self->process_.wait();
  // A ProxyCommand may hold the pipe for longer.
  const Timer enough(self->loop_, 100ms, [&self] { self->complaints_.close(); });
  co_await collecting.join();
  self->is_gone_ = true;
  self->changed_.notify();
}

Task<std::string> Ssh::end() {
  const auto self = shared_from_this();
  stream_.close();
  // It ends by itself once the far end has, which takes that long only over a dead link.
  const Timer patience(loop_, 2s, [this] { process_.kill(); });
  while (!is_gone_) co_await changed_.wait();
  co_return last_words_;
}

Task<Result<std::string>> Ssh::next_word(std::string mark) {
  const Timer stall(loop_, kLongestStall, [this] { stream_.close(); });
  std::string line;
  // A byte at a time, so that none of the host's own is taken.
  for (size_t total = 0; total < kLongestBanner && stream_.get() >= 0;) {
    char byte = 0;
    const ssize_t count = ::read(stream_.get(), &byte, 1);
    if (count == 0 || (count < 0 && errno != EAGAIN)) co_return unreachable("ssh ended");
    if (count < 0) {
      co_await stream_.readable();
      continue;
    }
    ++total;
    if (byte == '\n' && line.starts_with(mark + " ")) co_return line.substr(mark.size() + 1);
    line = byte == '\n' ? "" : line + byte;
  }
  if (stream_.get() < 0) co_return unreachable("it did not answer in time");
  co_return unreachable("its login printed more than 64 KiB, and ran no command",
                        "give the account a shell that runs the command that ssh sends");
}

Task<Result<>> Ssh::send(std::string_view bytes) {
  constexpr size_t kPiece = size_t{64} << 10U;
  for (size_t sent = 0; sent < bytes.size(); sent += kPiece) {
    const Timer stall(loop_, kLongestStall, [this] { stream_.close(); });
    const bool taken = co_await write_all(&stream_, bytes.substr(sent, kPiece));
    if (!taken) co_return unreachable("Carrel's programs could not be put there");
  }
  co_return Result<>();
}

Task<Result<>> Ssh::set_up(const Programs* programs, std::string mark) {
  utsname own{};
  ::uname(&own);
  const std::string ours = concat(&own.sysname[0], " ", &own.machine[0]);
  CARREL_CO_TRY(const std::string theirs, co_await next_word(mark));
  if (theirs != ours)
    co_return fail(
        Code::unenforceable,
        concat("it is ", quote(theirs), ", and this Carrel's programs are for ", quote(ours)),
        "use a machine of the same kind, or run a daemon on that one and set CARREL_URL");
  CARREL_CO_CHECK(co_await send("\n"));
  CARREL_CO_TRY(const std::string state, co_await next_word(mark));
  for (size_t i = 0; state == "lacks" && i < programs->contents.size(); ++i) {
    CARREL_CO_CHECK(co_await send(programs->contents[i]));
    CARREL_CO_CHECK(co_await next_word(mark));
  }
  // `read` takes no more than its line, so the host's stream may follow at once.
  co_return co_await send("\n");
}

}  // namespace carrel::remote
