#include "programs/guest/file_calls.h"

#include <csignal>

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/guest/file_facts.h"
#include "programs/guest/file_writing.h"
#include "programs/guest/folder_watch.h"
#include "programs/guest/freezer.h"
#include "programs/guest/movable_folder.h"
#include "programs/guest/overlay_paths.h"
#include "programs/guest/port.h"
#include "programs/guest/usage.h"
#include "protocol/codec.h"
#include "protocol/frame.h"
#include "protocol/tree.h"

namespace carrel::guest {
namespace {

Result<> send(std::string_view bytes) {
  if (const int error = write_fully(STDOUT_FILENO, bytes)) return fail_errno("send", {}, error);
  return {};
}

Result<> perform(const wire::ReadFile& call) {
  CARREL_TRY(const Fd file, open_path(call.path, O_RDONLY | O_NONBLOCK));
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return fail_errno("read", call.path);
  CARREL_CHECK(require_regular(status, call.path));
  if (!call.sized) {
    if (call.offset > 0 && ::lseek(file.get(), static_cast<off_t>(call.offset), SEEK_SET) < 0)
      return fail_errno("read", call.path);
    CARREL_CHECK(send_from_file(file.get(), STDOUT_FILENO, call.most, call.path));
    return {};
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size <= wire::kLargestData) {
    // A small file is read before its size is sent, because the size that a /proc file reports is
    // unrelated to its content.
    CARREL_TRY(const std::string content, read_to_end(file.get(), size_t{64} << 20U));
    return send(wire::encode(uint64_t{content.size()}) + content);
  }
  CARREL_CHECK(send(wire::encode(size)));
  CARREL_TRY(const uint64_t sent, send_from_file(file.get(), STDOUT_FILENO, size, call.path));
  if (sent == size) return {};
  return fail(Code::io_error, concat(quote(call.path), " shrank while it was being read"),
              "read it again when nothing is writing to it");
}

Result<> perform(const wire::WriteFile& call) { return write_file(call); }

Result<> perform(const wire::WriteFiles& call) { return write_files(call); }

Result<> perform(const wire::StreamToFile& call) {
  CARREL_TRY(const Fd file, open_path(call.path, O_WRONLY | O_CREAT | O_EXCL, 0666));
  CARREL_CHECK(receive_into_file(STDIN_FILENO, file.get(), UINT64_MAX, call.path));
  return {};
}

Result<> perform(const wire::RemoveFile& call) {
  const std::string name = name_of(call.path);
  if (name.empty() || name == "." || name == "..") {
    return fail(Code::invalid_request, concat(quote(call.path), " cannot be removed"),
                "name a file or a folder by its own name");
  }
  if (::unlink(call.path.c_str()) == 0) return {};
  if (errno != EISDIR) return fail_errno("remove", call.path);
  if (call.recursive) return remove_tree(call.path);
  if (::rmdir(call.path.c_str()) == 0) return {};
  if (errno != ENOTEMPTY) return fail_errno("remove", call.path);
  return fail(Code::invalid_request, concat(quote(call.path), " is a folder that is not empty"),
              "add recursive=true to remove it with all that it holds");
}

Result<> require_folder(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return fail_errno("look at", path);
  if (S_ISDIR(status.st_mode)) return {};
  return fail(Code::invalid_request, concat(quote(path), " is not a folder"), "check the path");
}

Result<> send_facts(const std::string& path) {
  CARREL_TRY(const wire::FileFacts facts, FileDescriber().describe(path));
  return send(wire::framed(facts));
}

Result<> send_contents(const FileDescriber& describer, const std::string& folder, uint32_t depth,
                       std::string& unsent) {
  CARREL_TRY(const std::vector<std::string> names, list_directory(folder));
  for (const std::string& name : names) {
    const auto facts = describer.describe(resolve_against(folder, name));
    Result<> sent = facts ? Result<>() : std::unexpected(facts.error());
    if (facts) unsent += wire::framed(*facts);
    if (unsent.size() >= wire::kLargestData) CARREL_CHECK(send(std::exchange(unsent, {})));
    if (facts && depth > 1 && S_ISDIR(facts->mode) && !facts->link_target)
      sent = send_contents(describer, facts->path, depth - 1, unsent);
    // An entry that has just been removed, or that a mount hides, is skipped.
    if (!sent && sent.error().code != Code::not_found && sent.error().code != Code::forbidden)
      return sent;
  }
  return {};
}

Result<> perform(const wire::DescribeFiles& call) {
  if (call.depth == 0) return send_facts(call.path);
  CARREL_CHECK(require_folder(call.path));
  std::string unsent;
  CARREL_CHECK(send_contents(FileDescriber(), call.path, call.depth, unsent));
  return send(unsent);
}

Result<> perform(const wire::MakeFolder& call) {
  if (exists(call.path)) {
    CARREL_CHECK(require_folder(call.path));
    return fail(Code::conflict, concat(quote(call.path), " exists already"));
  }
  CARREL_CHECK(make_directories(call.path, 0777));
  return send_facts(call.path);
}

Result<> perform(const wire::MoveFile& call) {
  struct stat status{};
  if (::lstat(call.path.c_str(), &status) != 0) return fail_errno("move", call.path);
  CARREL_CHECK(make_directories(parent_of(call.destination), 0777));
  const auto move = [&] {
    return ::rename(call.path.c_str(), call.destination.c_str()) == 0 ? 0 : errno;
  };
  int number = move();
  if (number == EXDEV && is_rename_within_overlay(::getpid(), call.path, call.destination) &&
      make_movable(call.path) == 0)
    number = move();
  if (number == 0) return send_facts(call.destination);
  Error error =
      fail_errno(concat("move ", quote(call.path), " to"), call.destination, number).error();
  if (number == EXDEV) error.hint = "a move to or from a mount or /usr takes a copy: run `mv`";
  if (std::ranges::count(std::array{EXDEV, EISDIR, ENOTDIR, ENOTEMPTY, EEXIST, EINVAL}, number) > 0)
    error.code = Code::invalid_request;
  return std::unexpected(error);
}

Result<> perform(const wire::WatchFolder& call) {
  CARREL_CHECK(require_folder(call.path));
  return watch_folder(call);
}

Result<> perform(const wire::MeasureUsage& /*call*/) {
  CARREL_TRY(const wire::Usage usage, measure_usage());
  return send(wire::framed(usage));
}

Result<> perform(const wire::PackTree& call) {
  return wire::pack_tree_to(call.path, STDOUT_FILENO);
}

Result<> perform(const wire::UnpackTree& call) {
  return wire::unpack_tree_from(call.destination, call.source_name, STDIN_FILENO);
}

Result<> perform(const wire::ConnectPort& call) { return relay_port(call.port); }

Result<> perform(const wire::Freeze& /*call*/) { return hold_still(); }

Result<> perform(const auto& /*other*/) {
  return fail(Code::protocol_error, "it is not a file call");
}

}  // namespace

Result<> perform_file_call(const wire::GuestCall& call) {
  // The watchdog sends this before it kills. With its input gone, a call removes what it had half
  // written.
  struct sigaction give_up{};
  give_up.sa_handler = [](int) { ::close(STDIN_FILENO); };
  if (!std::holds_alternative<wire::Freeze>(call)) ::sigaction(SIGUSR1, &give_up, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);
  return std::visit([](const auto& each) { return perform(each); }, call);
}

}  // namespace carrel::guest
