#pragma once

#include "programs/content/decompress.h"
#include "programs/content/work.h"

namespace carrel::content {

// Hashing, unpacking and packing a bundle's folder.

// Returns the bundle's digest and size. The digest covers each entry's path, kind and content, and
// whether a file is executable, but not times, owners or other mode bits. With `settle`, those are
// first set to fixed values, so that all copies are alike. Refuses a link that leads outside the
// bundle.
Result<wire::StoredBundle> survey_bundle(const Work& work, const Fd& root, bool settle);

// unpack_bundle() takes a tar, perhaps compressed, that holds only files, folders and symbolic
// links. `place` maps an entry's path to its path in the bundle, or to "" to leave it out.
using Placing = std::function<std::string(const std::string& path)>;
Result<> unpack_bundle(Source archive, const Fd& root, const Placing& place = {});
// Returns a Source that reads `file` into `buffer`. `buffer` must outlive the Source.
Source source_of(int file, std::string& buffer);
// Writes the bundle to `archive` as a gzipped tar.
Result<> pack_bundle(const Fd& root, int archive);

}  // namespace carrel::content
