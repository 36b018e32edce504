// Moves folders between the nodes of a cluster.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "overlays/layer_stack.h"
#include "programs/content/bucket.h"
#include "programs/content/calls.h"
#include "programs/content/disk_copy.h"
#include "programs/content/tree_archive.h"

namespace carrel::content {
namespace {

// Another node has none of a disk's sealed layers, so such a disk is first copied into one piece.
Result<> enter_tree(const Work& work, bool is_disk) {
  const auto has_stack = [](const std::string& upper) {
    return exists(path_of(wire::kContentInput, concat(upper, overlays::kStackSuffix)));
  };
  std::string tree = path_of(wire::kContentInput);
  if (is_disk && std::ranges::any_of(overlays::uppers_of(wire::kContentInput), has_stack)) {
    CARREL_CHECK(draft_whole_disk(work));
    tree = work.draft("");
  }
  return ::chdir(tree.c_str()) == 0 ? Result<>() : fail_errno("enter", "the folder to move");
}

}  // namespace

Result<wire::StoredBundle> perform(Work& work, const wire::ArchiveTree& call) {
  CARREL_CHECK(make_directories(work.draft(""), 0700));
  CARREL_TRY(const Fd file,
             open_path(work.draft(wire::kTreeArchive), O_RDWR | O_CREAT | O_EXCL, 0600));
  CARREL_TRY(const TreeWriter out, TreeWriter::open(file.get()));
  CARREL_CHECK(enter_tree(work, call.is_disk));
  if (!call.is_disk) CARREL_CHECK(out.add(".", "."));
  for (const std::string_view each : {layout::kRootLayer, layout::kUsrLayer, layout::kReview}) {
    const std::string name(each);
    if (call.is_disk && (each != layout::kReview || exists(name)))
      CARREL_CHECK(out.add(name, name, concat(layout::kRootLayer, "/tmp")));
  }
  CARREL_CHECK(out.close());
  return digest_of_file(file.get());
}

Result<wire::StoredBundle> perform(Work& work, const wire::RestoreTree& call) {
  CARREL_CHECK(make_directories(work.draft(""), 0755));
  Fd download;
  if (!call.url.empty()) {
    CARREL_TRY(download, open_path(work.draft("download"), O_RDWR | O_CREAT | O_EXCL, 0600));
    ::unlink(work.draft("download").c_str());
    CARREL_CHECK(get_object(call.url, download.get()));
  }
  const int file = download ? download.get() : wire::kContentInput;
  CARREL_TRY(wire::StoredBundle found, digest_of_file(file));
  if (found.digest != call.digest)
    return fail(Code::io_error, "the saved copy is corrupt: it does not have its digest");
  for (const std::string_view layer : layout::kWritableLayers) {
    if (call.is_disk) CARREL_CHECK(work.make_draft(concat(layer, layout::kWorkSuffix)));
  }
  CARREL_TRY(Fd top, open_path(work.draft(""), O_PATH | O_DIRECTORY));
  CARREL_CHECK(extract_tree(work.ids(), file, std::move(top)));
  // The restored tree is never verified again, so sync it now: a power cut must not leave a partial
  // tree under its final name.
  CARREL_CHECK(sync_file_system("."));
  return found;
}

Result<wire::StoredBundle> perform(Work& /*work*/, const wire::PutObject& call) {
  CARREL_CHECK(put_object(call.url, wire::kContentInput));
  return wire::StoredBundle();
}

Result<wire::StoredBundle> perform(Work& /*work*/, const wire::DeleteObject& call) {
  CARREL_CHECK(delete_object(call.url));
  return wire::StoredBundle();
}

}  // namespace carrel::content
