#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "protocol/codec.h"
#include "protocol/frame.h"
#include "protocol/tree.h"
#include "protocol/tree_entry.h"

namespace carrel::wire {
namespace {

class Packer {
 public:
  Packer(const ByteSink& sink, const Bypass& bypass, const PathFilter& takes)
      : sink_(sink), bypass_(bypass), takes_(takes) {}

  Result<> pack_root(const std::string& path) {
    CARREL_CHECK(pack(AT_FDCWD, path, path, 0));
    CARREL_CHECK(flush());
    if (!first_skipped_) return {};
    if (skipped_ > 1) first_skipped_->message += concat(" (and ", skipped_ - 1, " more)");
    if (sent_any_) first_skipped_->hint = "everything else was copied";
    return std::unexpected(std::move(*first_skipped_));
  }

 private:
  Result<> pack(int parent, const std::string& name, const std::string& path, size_t depth) {
    struct stat status{};
    if (::fstatat(parent, name.c_str(), &status, depth == 0 ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
      return skip(fail_errno("read", path).error());
    }
    TreeEntry entry{.name = depth == 0 ? "" : name,
                    .mode = status.st_mode & 0777U,
                    .modified_seconds = static_cast<uint64_t>(status.st_mtim.tv_sec),
                    .modified_nanoseconds = static_cast<uint32_t>(status.st_mtim.tv_nsec)};
    if (S_ISLNK(status.st_mode)) {
      auto target = read_link(parent, name);
      if (!target) return skip(std::move(target.error()));
      entry.type = TreeEntry::Type::link;
      entry.link_target = std::move(*target);
      return put(entry);
    }
    // A file that the sandbox hides looks like /dev/null. Only an attempt to open it tells the two
    // apart.
    if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3) &&
        !Fd(::openat(parent, name.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)))
      return skip(fail_errno("read", path).error());
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
      return skip({Code::invalid_request, concat(quote(path), " is a socket, pipe or device"),
                   "only files, folders and links can be copied"});
    }
    if (depth > kDeepestTree) {
      return skip(
          {Code::too_large, concat(quote(path), " is over ", kDeepestTree, " folders deep"), ""});
    }
    // O_NONBLOCK keeps the open from hanging if the file has become a FIFO since fstatat.
    const Fd file(::openat(parent, name.c_str(),
                           O_RDONLY | O_CLOEXEC | O_NONBLOCK | (depth == 0 ? 0 : O_NOFOLLOW)));
    if (!file) return skip(fail_errno("read", path).error());
    if (S_ISDIR(status.st_mode)) return pack_folder(file, std::move(entry), path, depth);
    entry.size = static_cast<uint64_t>(status.st_size);
    return pack_file(file, std::move(entry), path);
  }

  Result<> pack_folder(const Fd& folder, TreeEntry entry, const std::string& path, size_t depth) {
    entry.type = TreeEntry::Type::folder;
    CARREL_CHECK(put(entry));
    CARREL_TRY(const auto names, list_directory(folder.get()));
    for (const std::string& name : names) {
      const std::string inner = resolve_against(path, name);
      if (!takes_ || takes_(inner)) CARREL_CHECK(pack(folder.get(), name, inner, depth + 1));
    }
    return put(TreeEntry{});
  }

  Result<> pack_file(const Fd& file, TreeEntry entry, const std::string& path) {
    entry.type = TreeEntry::Type::file;
    if (entry.size <= kLargestData) {
      // Read a small file whole before sending its size, because files in /proc and /sys report a
      // size unrelated to their content.
      auto content = read_to_end(file.get(), size_t{64} << 20U);
      if (!content) {
        content.error().message = concat(quote(path), ": ", content.error().message);
        return skip(std::move(content.error()));
      }
      entry.size = content->size();
      CARREL_CHECK(put(entry));
      return put_bytes(*content);
    }
    CARREL_CHECK(put(entry));
    uint64_t sent = 0;
    if (bypass_) {
      CARREL_CHECK(flush());
      CARREL_TRY(sent, bypass_(file.get(), entry.size, path));
    }
    std::string buffer(kLargestData, '\0');
    for (uint64_t left = entry.size - sent; left > 0;) {
      CARREL_TRY(const size_t count,
                 read_some(file.get(), buffer.data(), std::min<uint64_t>(left, buffer.size())));
      if (count == 0) {
        return fail(Code::io_error, concat(quote(path), " shrank while it was being copied"),
                    "copy it again when nothing is writing to it");
      }
      CARREL_CHECK(put_bytes({buffer.data(), count}));
      left -= count;
    }
    return {};
  }

  Result<> skip(Error reason) {
    if (skipped_++ == 0) first_skipped_ = std::move(reason);
    return {};
  }

  Result<> put(const TreeEntry& entry) {
    sent_any_ = true;
    return put_bytes(encode(encode(entry)));
  }

  Result<> put_bytes(std::string_view bytes) {
    pending_ += bytes;
    return pending_.size() >= kLargestData ? flush() : Result<>();
  }

  Result<> flush() {
    CARREL_CHECK(sink_(pending_));
    pending_.clear();
    return {};
  }

  const ByteSink& sink_;
  const Bypass& bypass_;
  const PathFilter& takes_;
  std::string pending_;
  bool sent_any_ = false;
  size_t skipped_ = 0;
  std::optional<Error> first_skipped_;
};

}  // namespace

Result<> pack_tree(const std::string& path, const ByteSink& sink, const Bypass& bypass,
                   const PathFilter& takes) {
  return Packer(sink, bypass, takes).pack_root(path);
}

Result<> pack_tree_to(const std::string& path, int stream, const PathFilter& takes) {
  return pack_tree(
      path,
      [stream](std::string_view bytes) -> Result<> {
        if (const int error = write_fully(stream, bytes)) return fail_errno("send", {}, error);
        return {};
      },
      [stream](int file, uint64_t size, std::string_view name) {
        return send_from_file(file, stream, size, name);
      },
      takes);
}

Result<Fd> pack_tree_in_child(const std::string& path, const PathFilter& takes) {
  CARREL_TRY(Pipe pipe, make_pipe());
  const pid_t child = ::fork();
  if (child < 0) return fail_errno("start a process");
  if (child > 0) return std::move(pipe.read);
  pipe.read.reset();
  ::_exit(pack_tree_to(path, pipe.write.get(), takes) ? 0 : 1);
}

std::string tree_name(std::string_view path) {
  std::string name = name_of(path);
  return name.empty() || name == ".." ? "." : name;
}

}  // namespace carrel::wire
