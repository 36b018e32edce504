#include "backends/remote/host_setup.h"
#include <elf.h>
#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "protocol/host_calls.h"
#include "protocol/launcher_calls.h"

namespace carrel::remote {

namespace {

// Reads an ELF file up to the end of its last segment. That leaves out the symbols and debugging
// data, which can be most of the file.
Result<std::string> read_loaded_part(const std::string& path) {
  CARREL_TRY(const Fd file, open_path(path, O_RDONLY));
  const auto read_at = [&](void* place, size_t size, uint64_t offset) {
    return ::pread(file.get(), place, size, static_cast<off_t>(offset)) ==
           static_cast<ssize_t>(size);
  };
  Elf64_Ehdr head{};
  bool is_whole = read_at(&head, sizeof head, 0) && std::memcmp(&head, ELFMAG, SELFMAG) == 0;
  uint64_t size = sizeof head;
  for (size_t i = 0; is_whole && i < head.e_phnum; ++i) {
    Elf64_Phdr segment{};
    is_whole = read_at(&segment, sizeof segment, head.e_phoff + (i * sizeof segment));
    size = std::max(size, segment.p_offset + segment.p_filesz);
  }
  std::string bytes(is_whole ? std::min<uint64_t>(size, uint64_t{1} << 30U) : 0, '\0');
  if (!is_whole || !read_at(bytes.data(), bytes.size(), 0))
    return fail(Code::io_error, concat(quote(path), " is damaged"), "install Carrel again");
  head.e_shoff = head.e_shnum = head.e_shstrndx = 0;
  std::memcpy(bytes.data(), &head, sizeof head);
  return bytes;
}

Result<> check_architecture(const std::string& theirs) {
  utsname own{};
  ::uname(&own);
  const std::string ours = concat(&own.sysname[0], " ", &own.machine[0]);
  if (theirs == ours) return {};
  return fail(Code::unenforceable,
              concat("it is ", quote(theirs), ", and this Carrel's programs are for ", quote(ours)),
              "use a machine of the same kind, or run a daemon on that one and set CARREL_URL");
}

// `facts` holds three words: the user's id, the path of bash, and the boot id joined to the mount
// namespace, which identify the machine.
Result<> check_rentable(const std::string& facts) {
  const auto words = split(facts, ' ');
  const std::string own =
      concat(trim(boot_id()), read_link(AT_FDCWD, "/proc/self/ns/mnt").value_or(""));
  if (words.size() == 3 && words[2] == own)
    return fail(Code::unenforceable, "it leads to the daemon's own machine, with no sandbox",
                R"(have it enter a container or a virtual machine, or use provider = "local")");
  if (words.size() < 2 || words[0] != "0")
    return fail(Code::unenforceable, "its shell is not root's, and has no sudo without a password",
                "Carrel needs root there to make /workspace, and to keep its tools from the user");
  if (words[1] == "-")
    return fail(Code::unenforceable, "its machine has no bash", "use an image that has it");
  return {};
}

}  // namespace

Result<HostSetup> HostSetup::read(std::string install) {
  HostSetup setup;
  Sha256 hash;
  for (const std::string_view name : wire::kHostPrograms) {
    if (install.empty() && name == "carrel-launcher") continue;
    CARREL_TRY(const std::string path, sibling_program(name));
    CARREL_TRY(std::string bytes, read_loaded_part(path));
    hash.add(bytes);
    setup.programs_.push_back({std::string(name), std::move(bytes)});
  }
  setup.install_ = std::move(install);
  setup.hash_ = to_hex(hash.bytes()).substr(0, 24);
  setup.mark_ = "carrel-" + random_id();
  return setup;
}

Task<Result<HostSetup>> HostSetup::for_account(Loop* loop, std::string install) {
  const auto job = [&] { return read(install); };
  co_return co_await on_own_thread(loop, job);
}

Task<Result<HostSetup>> HostSetup::for_cloud_machine(Loop* loop) { return for_account(loop, ""); }

// The text for `sh -c` has no single quote or backslash, so any login shell passes it on unchanged.
// Its only variable parts are digits that Carrel generates. Each file is sent only after the script
// has acknowledged the previous step, since `head` may read ahead.
std::string HostSetup::script(wire::HostOptions options) const {
  const bool is_cloud_machine = install_.empty();
  std::string text = concat(
      is_cloud_machine
          ? concat("umask 022; d=", wire::kRentedFolder)
          : "umask 077; d=${XDG_STATE_HOME:-$HOME/.local/state}/carrel-host/" + install_,
      "; p=$d/programs/", hash_, R"(; say() { echo; echo )", mark_,
      R"( "$@"; }; say $(uname -sm); )",
      is_cloud_machine ? "say $(id -u) $(command -v bash || echo -) "
                         "$(cat /proc/sys/kernel/random/boot_id)$(readlink /proc/self/ns/mnt); "
                       : "",
      R"(read go || exit; if [ -x "$p/carrel-host" ]; then say has; )",
      R"(else t=$p.$$; mkdir -p "$t" || exit; say lacks; )");
  for (const auto& [name, bytes] : programs_) {
    const std::string file = concat("\"$t/", name, "\"");
    text += concat("head -c ", bytes.size(), " >", file, " && [ $(wc -c <", file, ") -eq ",
                   bytes.size(), " ] && chmod 755 ", file,
                   R"( || { rm -rf "$t"; exit 1; }; say got; )");
  }
  return concat(
      is_cloud_machine
          ? R"sh(s=; [ "$(id -u)" = 0 ] || ! sudo -n true </dev/null || s="sudo -n"; exec $s)sh"
          : "exec",
      " sh -c '", text, R"(sync "$t"/*; [ -d "$p" ] || mv "$t" "$p"; rm -rf "$t"; fi; )",
      R"(read go || exit; exec "$p/carrel-host" "$d" )",
      options.is_paced ? wire::kPacedArgument : "", " ",
      options.shuts_network ? wire::kShutNetworkArgument : "", "'");
}

Task<Result<>> HostSetup::complete(Shell* shell, Clock::duration patience) const {
  CARREL_CO_TRY(const std::string architecture, co_await shell->next_word(mark_, patience));
  CARREL_CO_CHECK(check_architecture(architecture));
  if (install_.empty()) {
    CARREL_CO_TRY(const std::string facts, co_await shell->next_word(mark_, kLongestStall));
    CARREL_CO_CHECK(check_rentable(facts));
  }
  CARREL_CO_CHECK(co_await shell->send("\n"));
  CARREL_CO_TRY(const std::string state, co_await shell->next_word(mark_, kLongestStall));
  for (size_t i = 0; state == "lacks" && i < programs_.size(); ++i) {
    Result<std::string> taken = fail(Code::provider_unavailable, "the connection ended");
    const Result<> sent = co_await shell->send(programs_[i].value);
    if (sent) taken = co_await shell->next_word(mark_, kLongestStall);
    if (!taken)
      co_return fail(Code::provider_unavailable,
                     "Carrel's programs could not be put there: " + taken.error().message);
  }
  // `read` consumes no more than its line, so the stream for carrel-host may follow at once.
  co_return co_await shell->send("\n");
}

}  // namespace carrel::remote
