#pragma once

#include "model/text/text_edit.h"
#include "sandbox/sandbox_handle.h"

// Whole-file operations, for every frontend.
namespace carrel {

inline constexpr size_t kLargestEditedFile = size_t{32} << 20U;

struct SandboxFile {
  std::shared_ptr<SandboxHandle> sandbox;
  std::string path;  // absolute
  // Outlives the operation.
  Cancellation* cancellation = nullptr;
};

// Passes the file to `take` piece by piece, until that returns false or the file ends.
Task<Result<>> read_sandbox_file(SandboxFile file, std::function<bool(std::string_view)> take);

Task<Result<>> write_sandbox_file(SandboxFile file, std::string content);
// Writes all of the files, which are given by their paths, or none.
Task<Result<>> write_sandbox_files(SandboxHandle* sandbox,
                                   const std::map<std::string, std::string>* files,
                                   Cancellation* cancellation,
                                   wire::Actor actor = wire::Actor::user);

struct Edit {
  std::string old_text;
  std::string new_text;
  bool replace_all = false;
};
// Returns the number of replacements.
Task<Result<size_t>> edit_sandbox_file(SandboxFile file, Edit edit);

}  // namespace carrel
