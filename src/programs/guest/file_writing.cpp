#include "programs/guest/file_writing.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <list>

#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/guest/file_facts.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

// Follows symlinks to the path that should be written, even if the last link's target does not
// exist yet.
Result<std::string> follow_links(std::string path) {
  for (int hops = 0; hops < 40; ++hops) {
    const auto target = read_link(AT_FDCWD, path);
    if (!target) return path;
    path = resolve_against(parent_of(path), *target);
  }
  return fail_errno("write", path, ELOOP);
}

std::unexpected<Error> cut_short(const std::string& path) {
  return fail(Code::io_error, concat("the content for ", quote(path), " was cut short"),
              "the file is unchanged");
}

// Fills `bytes` from standard input.
Result<> receive_exactly(std::span<char> bytes, const std::string& path) {
  for (size_t have = 0; have < bytes.size();) {
    CARREL_TRY(const size_t count,
               read_some(STDIN_FILENO, bytes.data() + have, bytes.size() - have));
    if (count == 0) return cut_short(path);
    have += count;
  }
  return {};
}

Result<uint64_t> next_piece_size(const std::string& path) {
  std::array<char, sizeof(uint64_t)> bytes{};
  CARREL_CHECK(receive_exactly(bytes, path));
  return wire::decode<uint64_t>({bytes.data(), bytes.size()});
}

// Returns the total number of bytes received.
Result<uint64_t> receive_content(int file, const std::string& path) {
  for (uint64_t total = 0;;) {
    CARREL_TRY(const uint64_t size, next_piece_size(path));
    if (size == 0) return total;
    CARREL_TRY(const uint64_t received, receive_into_file(STDIN_FILENO, file, size, path));
    if (received != size) return cut_short(path);
    total += size;
  }
}

// Call this right after may_write() has failed. It attempts the write anyway, because only a real
// attempt is recorded as a denial.
std::unexpected<Error> refused_write(const std::string& path) {
  const int number = errno;
  if (number == EROFS || number == EACCES)
    std::ignore = open_path(path, O_WRONLY | O_CREAT | O_NONBLOCK, 0666);
  return fail_errno("write", path, number);
}

bool is_mount_point(const std::string& path) {
  struct statx status{};
  return ::statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// Checks with the effective ids, so that capabilities count.
bool may_write(const std::string& path) {
  return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

bool is_being_run(const std::string& path) {
  return !Fd(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)) && errno == ETXTBSY;
}

// Stages new content for a file. The file is unchanged until commit().
class StagedWrite {
 public:
  // `batch` is null for a single write. A file in a batch is overwritten in place where possible,
  // so that programs that have it open see the new content.
  StagedWrite(std::string named, const wire::WriteFiles* batch)
      : named_(std::move(named)), batch_(batch) {}

  Result<> receive() {
    if (named_.ends_with('/'))
      return fail(Code::invalid_request, concat(quote(named_), " names a folder"),
                  "add a file name");
    CARREL_TRY(const std::string path, follow_links(named_));
    const std::string folder = parent_of(path);
    struct stat status{};
    const bool replacing = ::stat(path.c_str(), &status) == 0;
    if (replacing) {
      // A hidden file has a device mounted over it. Opening it reports the denial, rather than a
      // wrong file type.
      if (S_ISCHR(status.st_mode) && is_mount_point(path))
        CARREL_CHECK(open_path(path, O_WRONLY | O_NONBLOCK | O_NOCTTY));
      CARREL_CHECK(require_regular(status, named_));
      if (!may_write(path)) return refused_write(named_);
      if (is_mount_point(path) || status.st_nlink > 1 || status.st_uid != ::getuid() ||
          !may_write(folder) || (batch_ != nullptr && !is_being_run(path)))
        return spool();
    }
    CARREL_CHECK(make_directories(folder, 0777));
    if (!may_write(folder)) return refused_write(named_);
    CARREL_TRY(parent_, open_path(folder, O_PATH | O_DIRECTORY));
    name_ = name_of(path);
    CARREL_TRY(const int file, stage_in_parent());
    if (batch_ != nullptr && !batch_->labels.empty())
      CARREL_CHECK(replace_labels(file, batch_->labels, named_));
    if (replacing && ::fchmod(file, status.st_mode & 07777U) != 0)
      return fail_errno("keep the mode of", named_);
    CARREL_CHECK(receive_content(file, named_));
    return {};
  }

  // Fails if the path is no longer a regular file. Staging a later file of the batch may have
  // created a folder there.
  Result<> check_place() const {
    struct stat status{};
    return ::stat(named_.c_str(), &status) == 0 ? require_regular(status, named_) : Result<>();
  }

  Result<> commit() {
    if (pending_) return pending_->commit();
    if (unnamed_) return commit_unnamed();
    if (batch_ != nullptr) CARREL_CHECK(replace_labels(target_.get(), batch_->labels, named_));
    ::lseek(spool_.get(), 0, SEEK_SET);
    CARREL_CHECK(send_from_file(spool_.get(), target_.get(), size_, named_));
    if (::ftruncate(target_.get(), static_cast<off_t>(size_)) != 0)
      return fail_errno("write", named_);
    return {};
  }

 private:
  // A file without a name leaves nothing behind if the sandbox ends during the write. Overlayfs
  // makes one since Linux 6.10.
  Result<int> stage_in_parent() {
    if (batch_ == nullptr)
      unnamed_ = Fd(::openat(parent_.get(), ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
    if (unnamed_) return unnamed_.get();
    CARREL_TRY(PendingFile made, PendingFile::create(parent_.get(), name_, 0666));
    return pending_.emplace(std::move(made)).fd();
  }

  // A link cannot replace a file, so a rename follows it.
  Result<> commit_unnamed() {
    const std::string temporary = pending_name();
    const int folder = parent_.get();
    if (::linkat(AT_FDCWD, path_of(unnamed_.get()).c_str(), folder, temporary.c_str(),
                 AT_SYMLINK_FOLLOW) == 0 &&
        ::renameat(folder, temporary.c_str(), folder, name_.c_str()) == 0)
      return {};
    const int number = errno;
    ::unlinkat(folder, temporary.c_str(), 0);
    return fail_errno("write", named_, number);
  }

  // Stages the content in /tmp, for commit() to copy in place. Used when a rename cannot replace
  // the file, or would lose its hard links, its owner or the programs that have it open.
  Result<> spool() {
    const std::string name = "/tmp/" + pending_name();
    CARREL_TRY(spool_, open_path(name, O_RDWR | O_CREAT | O_EXCL, 0600));
    ::unlink(name.c_str());
    CARREL_TRY(size_, receive_content(spool_.get(), named_));
    CARREL_TRY(target_, open_path(named_, O_WRONLY | O_NONBLOCK));
    // Claim the space first, so that a full disk leaves the old content alone.
    if (size_ > 0 &&
        ::fallocate(target_.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size_)) != 0 &&
        (errno == ENOSPC || errno == EDQUOT))
      return fail_errno("write", named_);
    return {};
  }

  std::string named_;
  const wire::WriteFiles* batch_;
  Fd parent_;
  std::string name_;
  Fd unnamed_;
  std::optional<PendingFile> pending_;
  Fd spool_;
  Fd target_;
  uint64_t size_ = 0;
};

// Returns an empty path at the end of the list.
Result<std::string> next_path() {
  CARREL_TRY(const uint64_t size, next_piece_size("the next file"));
  if (size >= PATH_MAX) return fail(Code::protocol_error, "a path is oversized");
  std::string path(size, '\0');
  CARREL_CHECK(receive_exactly(path, "the next file"));
  return path;
}

}  // namespace

Result<> require_regular(const struct stat& status, const std::string& path) {
  if (S_ISREG(status.st_mode)) return {};
  if (S_ISDIR(status.st_mode)) {
    return fail(Code::invalid_request, concat(quote(path), " is a folder"),
                "name a file in it; ls lists them");
  }
  return fail(Code::invalid_request, concat(quote(path), " is a socket, pipe or device"),
              "use a command for it");
}

Result<> write_file(const wire::WriteFile& call) {
  StagedWrite staged(call.path, nullptr);
  CARREL_CHECK(staged.receive());
  return staged.commit();
}

Result<> write_files(const wire::WriteFiles& call) {
  // Each file holds two descriptors until the end.
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);

  std::list<StagedWrite> all;
  for (;;) {
    CARREL_TRY(std::string path, next_path());
    if (path.empty()) break;
    CARREL_CHECK(all.emplace_back(std::move(path), &call).receive());
  }
  for (const StagedWrite& each : all) CARREL_CHECK(each.check_place());
  size_t done = 0;
  for (StagedWrite& each : all) {
    Result<> committed = each.commit();
    if (!committed && done > 0)
      committed.error().message += concat("; the ", done, " file(s) before it were written");
    CARREL_CHECK(committed);
    ++done;
  }
  return {};
}

}  // namespace carrel::guest
