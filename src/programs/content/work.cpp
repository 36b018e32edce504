#include "programs/content/work.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "protocol/codec.h"

namespace carrel::content {
namespace {

constexpr uint64_t kMostEntries = 4'000'000;
constexpr uint32_t kNobody = 65534;

uint32_t within_sandbox(int64_t id) {
  return id >= 0 && id < kIdCount ? static_cast<uint32_t>(id) : kNobody;
}

}  // namespace

std::string Work::draft(std::string_view name) const { return concat(draft_, "/", name); }

Result<Fd> Work::make_draft(std::string_view name) const {
  CARREL_CHECK(make_directories(draft_, 0700));
  // EEXIST is no error: a new volume already has its layers' folders.
  if (::mkdir(draft(name).c_str(), 0755) != 0 && errno != EEXIST)
    return fail_errno("make the folder", draft(name));
  CARREL_TRY(Fd folder, open_path(draft(name), O_RDONLY | O_DIRECTORY));
  CARREL_CHECK(set_owner(folder.get(), "", 0, 0));
  return folder;
}

Result<> Work::set_owner(int folder, const std::string& name, int64_t uid, int64_t gid) const {
  if (!ids_.whole_range) {
    const Owner owner{within_sandbox(uid), within_sandbox(gid)};
    const int error =
        owner == Owner() ? 0 : record_owner(path_of(folder, name), owner, name.empty());
    return error == 0 ? Result<>() : fail_errno("set the owner of", name, error);
  }
  if (::fchownat(folder, name.c_str(), ids_.host_uid(within_sandbox(uid)),
                 ids_.host_gid(within_sandbox(gid)), AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0) {
    return {};
  }
  return fail_errno("set the owner of", name);
}

Owner Work::owner_of(int folder, const std::string& name, const struct stat& status) const {
  if (!ids_.whole_range)
    return recorded_owner(path_of(folder, name), name.empty()).value_or(Owner());
  return {within_sandbox(int64_t{status.st_uid} - ids_.uid),
          within_sandbox(int64_t{status.st_gid} - ids_.gid)};
}

void Work::allow(uint64_t largest) {
  largest_ = largest;
  bytes_ = entries_ = 0;
}

Result<> Work::spend(uint64_t bytes) {
  if (bytes > largest_ - bytes_) return too_large();
  bytes_ += bytes;
  if (++entries_ <= kMostEntries) return {};
  return fail(Code::too_large, concat("the image is over the limit of ", kMostEntries, " files"),
              "nothing was stored; use a smaller image");
}

std::unexpected<Error> Work::too_large() const {
  return fail(Code::too_large,
              concat("the image unpacks to over the limit of ", format_size(largest_)),
              "nothing was stored; if it really is that large, raise the limit with --max-size");
}

void Work::progress(const std::string& step, uint64_t done, uint64_t total) {
  const auto now = Clock::now();
  if (step == step_ && now - reported_ < std::chrono::milliseconds(100)) return;
  step_ = step;
  reported_ = now;
  report(wire::Progress{step, done, total});
}

void report(const wire::ContentReport& message) {
  if (write_fully(wire::kContentReports, wire::encode(message)) != 0) ::_exit(1);
}

Result<wire::Answered> answer_with(std::string_view encoded) {
  if (const int error = write_fully(wire::kContentInput, encoded))
    return fail_errno("answer", {}, error);
  return wire::Answered();
}

Result<wire::StoredBundle> digest_of_file(int file, uint64_t limit) {
  Sha256 hash;
  std::string buffer(size_t{1} << 20U, '\0');
  ::lseek(file, 0, SEEK_SET);
  for (uint64_t size = 0;;) {
    CARREL_TRY(const size_t count,
               read_some(file, buffer.data(), std::min<uint64_t>(buffer.size(), limit - size)));
    if (count == 0) return wire::StoredBundle{hash.digest(), size};
    hash.add({buffer.data(), count});
    size += count;
  }
}

std::unexpected<Error> damaged(std::string message) {
  return fail(Code::invalid_request, std::move(message),
              "nothing was stored; fetch, export or build the image again");
}

}  // namespace carrel::content
