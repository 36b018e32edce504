#pragma once

#include "archives/work.h"

namespace carrel::archives {

// A bundle's folder.

// Its digest covers each entry's path, kind and content, and whether a file is executable; not
// times, owners or other modes. Refuses a link that leads outside. With `settle`, whatever the
// digest leaves out is first made the same as in every other copy.
Result<wire::StoredBundle> survey_bundle(const Work& work, const Fd& root, bool settle);

// Takes a tar, perhaps compressed, of files, folders and links alone.
Result<> unpack_bundle(int archive, const Fd& root);
// Writes a tar in gzip.
Result<> pack_bundle(const Fd& root, int archive);

}  // namespace carrel::archives
