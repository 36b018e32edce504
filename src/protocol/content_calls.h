#pragma once

#include <optional>
#include <string>
#include <variant>

#include "model/environment/accounts.h"
#include "model/environment/command.h"
#include "model/environment/environment.h"
#include "model/plan/machine.h"
#include "protocol/change_calls.h"
#include "protocol/tree_calls.h"

// What the daemon asks of carrel-content, which does one call and exits. It works in a draft folder
// under scratch/, and moves layers out of it only when the whole image is good.
namespace carrel::wire {

struct Login {
  std::string user;
  std::string password;
  CARREL_FIELDS(user, password)
};

struct PullImage {
  std::string reference;
  std::optional<Login> login;
  bool plain_http = false;
  uint64_t largest = kDefaultLargestImage;
  CARREL_FIELDS(reference, login, plain_http, largest)
};

// Imports an image. The input is an archive, or a folder in the format of protocol/tree.h.
struct ImportImage {
  // Picks the image, if the archive holds several.
  std::string name;
  bool is_folder = false;
  uint64_t largest = kDefaultLargestImage;
  CARREL_FIELDS(name, is_folder, largest)
};

// Makes an image of `parent` and a disk's writable layers. The input is the folder that holds those
// layers.
struct CommitImage {
  Image parent;
  CARREL_FIELDS(parent)
};

// The calls of a build. Its images lack the layer that Carrel adds, until FinishImage.

// Unpacks the input, in the format of protocol/tree.h, as the draft folder's kContextFolder. The
// answer has the stream's digest.
struct UnpackContext {
  CARREL_FIELDS()
};
inline constexpr std::string_view kContextFolder = "context";

// Adds a layer to `parent` as a Dockerfile's COPY does. With no source, it makes the destination.
struct CopyFiles {
  Image parent;
  // The layers to copy from, lowest first.
  std::vector<std::string> folders;
  // Globs.
  std::vector<std::string> sources;
  // Here-documents, by their file names.
  std::vector<NamedText> documents;
  // Absolute. A final slash makes it a folder.
  std::string destination;
  // Without this, the files keep their owners if `keeps_owners`, and are otherwise root's.
  std::optional<Owner> owner;
  bool keeps_owners = false;
  std::optional<uint32_t> mode;
  bool unpacks_archives = false;
  CARREL_FIELDS(parent, folders, sources, documents, destination, owner, keeps_owners, mode,
                unpacks_archives)
};

// Adds what a RUN has written to `parent`. The input is its sandbox's disk.
struct CommitStep {
  Image parent;
  Owner user;
  std::vector<std::string> mount_targets;
  CARREL_FIELDS(parent, user, mount_targets)
};

struct FinishImage {
  Image image;
  CARREL_FIELDS(image)
};

// Writes an OCI archive to the input.
struct ExportImage {
  Image image;
  std::string name;
  CARREL_FIELDS(image, name)
};

// The input of these three is a disk's folder. This one copies the disk into the draft folder, with
// its sealed layers merged into the writable ones.
struct CopyDisk {
  CARREL_FIELDS()
};
// Makes the draft folder a disk that shows the same files, from sealed layers alone.
struct ShareDisk {
  // A sandbox has the disk mounted, and is frozen.
  bool is_running = false;
  CARREL_FIELDS(is_running)
};
// Moves the files of these sealed layers, which nothing else uses, into the writable ones.
struct TakeOverLayers {
  std::vector<std::string> layers;
  CARREL_FIELDS(layers)
};
// Copies the sealed files that have several names into the writable layers. Overlayfs would copy
// only the name that is written, and so separate it from the others.
struct UnshareHardLinks {
  // The bytes that the copies may take.
  uint64_t room = 0;
  CARREL_FIELDS(room)
};

// An npm tarball, or a .conda file.
struct Package {
  std::string url;
  // The package's hash, as ALGORITHM-BASE64, which is how npm writes it.
  std::string integrity;
  // Its folder in the bundle. With the file's own name at the end, it is stored there, packed.
  std::string folder;
  // For a .conda file: globs that select the files to keep.
  std::vector<std::string> keep;
  CARREL_FIELDS(url, integrity, folder, keep)
};

// Stores a bundle. Its content is `packages` if there are any, or else the archive at `url`, or
// else the input: a tar, or a folder in the format of protocol/tree.h.
struct AddBundle {
  bool is_folder = false;
  // The bundle must have this name and this digest. Either may be empty, to accept any.
  std::string name;
  std::string digest;
  std::string url;
  std::string token;
  std::vector<Package> packages;
  CARREL_FIELDS(is_folder, name, digest, url, token, packages)
};

// Fails unless the bundle's stored files still match `digest`.
struct CheckBundle {
  std::string digest;
  CARREL_FIELDS(digest)
};

// Writes a stored bundle's archive beside its folder.
struct PackBundle {
  std::string digest;
  CARREL_FIELDS(digest)
};

// The digest and size of a bundle, or of a tree's archive.
struct StoredBundle {
  std::string digest;
  uint64_t size = 0;
  CARREL_FIELDS(digest, size)
};

// Answered with a list of FolderSize: one for each disk, for each other folder beside theirs, and
// for each state that a restore has replaced.
struct MeasureFolders {
  // If not empty, only these disks are measured.
  std::vector<std::string> disks;
  CARREL_FIELDS(disks)
};

// Brings `layer`, a path from the local provider's folder, up to date with the index of `cache`,
// which is npm's _cacache. It gets the entries for registries' packages, and no credential.
struct CopyNpmIndex {
  std::string cache;
  std::string layer;
  // The URLs of the user's registries by scope. The main one's scope is empty.
  std::map<std::string, std::string> registries;
  CARREL_FIELDS(cache, layer, registries)
};

// What a program wrote to its terminal while that had one size.
struct TerminalOutput {
  TerminalSize size;
  std::string bytes;
  CARREL_FIELDS(size, bytes)
};
// Answered with a ScreenPicture.
struct DrawScreen {
  std::vector<TerminalOutput> output;
  CARREL_FIELDS(output)
};
// Bytes that make a terminal of the last size look as the output left it. Each part begins at the
// start of a line.
struct ScreenPicture {
  // The last of the lines that have scrolled off.
  std::string history;
  std::string screen;
  CARREL_FIELDS(history, screen)
};

using ContentCall =
    std::variant<PullImage, ImportImage, CommitImage, CopyDisk, ShareDisk, TakeOverLayers,
                 UnshareHardLinks, AddBundle, CheckBundle, PackBundle, ArchiveTree, RestoreTree,
                 PutObject, DeleteObject, ChangesCall, SurveyGit, MeasureFolders, WriteBackup,
                 UnpackContext, CopyFiles, CommitStep, FinishImage, ExportImage, DrawScreen,
                 CopyNpmIndex>;

struct ContentRequest {
  ContentCall call;
  HostIds ids;
  std::string draft;
  CARREL_FIELDS(call, ids, draft)
};

struct Progress {
  std::string step;
  uint64_t done = 0;
  // Zero if it is not known.
  uint64_t total = 0;
  CARREL_FIELDS(step, done, total)
};

// What carrel-content sends to the daemon, one report to a packet. The last report is an Error, a
// StoredBundle, an Image or Answered. The Image that answers a call on a disk carries no
// information.
using ContentReport = std::variant<Progress, Error, Image, StoredBundle, Answered>;
inline constexpr size_t kLargestReport = size_t{200} << 10U;

// The descriptors that carrel-content starts with. Its one argument is the daemon's version.
inline constexpr int kContentInput = 0;
inline constexpr int kContentReports = 1;
inline constexpr int kContentRequest = 3;
inline constexpr int kContentWorkingFolder = 4;

// With this argument and a registry, carrel-content looks in Docker's credential file and prints an
// encoded FoundLogin, for the CLI.
inline constexpr std::string_view kFindLogin = "--find-login";
using FoundLogin = std::variant<std::optional<Login>, Error>;

// With this argument, a backup and a new folder, carrel-content unpacks the one into the other, and
// prints an encoded variant of Answered and Error, for the CLI.
inline constexpr std::string_view kUnpackBackup = "--unpack-backup";

// With one of these arguments, a key file and a message, carrel-content prints an encoded Signed,
// for the CLI. kSignWithOwnKey makes the key if the file does not exist.
inline constexpr std::string_view kSign = "--sign";
inline constexpr std::string_view kSignWithOwnKey = "--sign-with-own-key";

struct MadeSignature {
  std::string key;
  std::string value;
  CARREL_FIELDS(key, value)
};

using Signed = std::variant<MadeSignature, Error>;

}  // namespace carrel::wire
