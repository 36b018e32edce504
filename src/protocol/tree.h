#pragma once

#include <functional>
#include <string>

#include "lib/base/fd.h"
#include "lib/base/result.h"

// A file or a folder as a stream, for `carrel cp`. The CLI and the guest both pack and unpack.
//
// Unlike tar, an entry holds one name and never a path, so the stream cannot point outside the
// destination, and the unpacker follows no link that it finds or makes there. The format also
// spares the static guest an archive library.
namespace carrel::wire {

using ByteSink = std::function<Result<>(std::string_view)>;
// Returns the next bytes, which stay valid until the next call. Empty at the end.
using ByteSource = std::function<Result<std::string_view>()>;

// Moves a large file's content directly, without the sink or the source, as the functions of
// lib/base/bulk.h do. Returns how many bytes it moved.
using Bypass = std::function<Result<uint64_t>(int file, uint64_t size, std::string_view path)>;

using PathFilter = std::function<bool(const std::string& path)>;

// Packs contents, links, permission bits and modification times. `path` itself may be a link, which
// is followed. An entry that cannot be copied is skipped, and is returned as the error after the
// rest has been sent.
Result<> pack_tree(const std::string& path, const ByteSink& sink, const Bypass& bypass = {},
                   const PathFilter& takes = {});

// Places the tree as cp -r does: inside `destination` under `source_name` if that is a folder, and
// otherwise as `destination`. The name "." merges a folder's contents. Each file is replaced whole.
Result<> unpack_tree(const std::string& destination, const std::string& source_name,
                     const ByteSource& source, const Bypass& bypass = {});

// pack_tree() and unpack_tree() on a blocking descriptor.
Result<> pack_tree_to(const std::string& path, int stream, const PathFilter& takes = {});
Result<> unpack_tree_from(const std::string& destination, const std::string& source_name,
                          int stream);
// Returns a pipe into which a forked child packs the tree. A failure to pack only ends the stream
// early.
Result<Fd> pack_tree_in_child(const std::string& path, const PathFilter& takes = {});

// The `source_name` for a source path.
std::string tree_name(std::string_view path);

}  // namespace carrel::wire
