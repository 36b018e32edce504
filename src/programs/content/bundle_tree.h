#pragma once

#include "programs/content/decompress.h"
#include "programs/content/work.h"

namespace carrel::archives {

// A bundle's folder.

// Its digest covers each entry's path, kind and content, and whether a file is executable; not
// times, owners or other modes. Refuses a link that leads outside. With `settle`, whatever the
// digest leaves out is first made the same as in every other copy.
Result<wire::StoredBundle> survey_bundle(const Work& work, const Fd& root, bool settle);

// Takes a tar, perhaps compressed, of files, folders and links alone. `place` gives an entry's path
// in the bundle, or nothing to leave it out.
using Placing = std::function<std::string(const std::string& path)>;
Result<> unpack_bundle(Source archive, const Fd& root, const Placing& place = {});
// Reads into `buffer`, which must outlive it.
Source source_of(int file, std::string& buffer);
// Writes a tar in gzip.
Result<> pack_bundle(const Fd& root, int archive);

}  // namespace carrel::archives
