#pragma once

#include <optional>
#include <string>
#include <variant>

#include "model/environment/image.h"
#include "model/plan/machine.h"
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

// The input is an archive, or a folder in the format of wire/tree.h.
struct ImportImage {
  // Picks the image, if the archive holds several.
  std::string name;
  bool is_folder = false;
  uint64_t largest = kDefaultLargestImage;
  CARREL_FIELDS(name, is_folder, largest)
};

// For these two, the input is the folder that holds a disk's layers.
struct CommitImage {
  Image parent;
  CARREL_FIELDS(parent)
};
// Makes the draft folder a disk.
struct CopyDisk {
  CARREL_FIELDS()
};

// An npm tarball, or a .conda file.
struct Package {
  std::string url;
  // ALGORITHM-BASE64, as npm writes it.
  std::string integrity;
  // Where in the bundle it goes.
  std::string folder;
  // Globs over the files of a .conda that are wanted.
  std::vector<std::string> keep;
  CARREL_FIELDS(url, integrity, folder, keep)
};

// It is made of the packages, or comes from the URL, or else is the input: a tar, or a folder in
// the format of wire/tree.h.
struct AddBundle {
  bool is_folder = false;
  // If set, it must have these.
  std::string name;
  std::string digest;
  std::string url;
  std::string token;
  std::vector<Package> packages;
  CARREL_FIELDS(is_folder, name, digest, url, token, packages)
};

// Fails unless its stored files have that digest.
struct CheckBundle {
  std::string digest;
  CARREL_FIELDS(digest)
};

// Puts its archive beside its folder.
struct PackBundle {
  std::string digest;
  CARREL_FIELDS(digest)
};

// Of a bundle, or of an archive.
struct StoredBundle {
  std::string digest;
  uint64_t size = 0;
  CARREL_FIELDS(digest, size)
};

using ContentCall =
    std::variant<PullImage, ImportImage, CommitImage, CopyDisk, AddBundle, CheckBundle, PackBundle,
                 ArchiveTree, RestoreTree, PutObject, DeleteObject>;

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

// Each is one packet. The last is an Error, a StoredBundle or an Image, which for CopyDisk means
// nothing.
using ContentReport = std::variant<Progress, Error, Image, StoredBundle>;
inline constexpr size_t kLargestReport = size_t{160} << 10U;

// The descriptors that carrel-content starts with. Its one argument is the daemon's version.
inline constexpr int kContentInput = 0;
inline constexpr int kContentReports = 1;
inline constexpr int kContentRequest = 3;
inline constexpr int kContentWorkingFolder = 4;

// With this argument and a registry, it prints the encoded Result of looking in Docker's
// credential file, for the CLI.
inline constexpr std::string_view kFindLogin = "--find-login";
using FoundLogin = std::variant<std::optional<Login>, Error>;

// With one of these, a key's file and a message, it prints an encoded Signed, for the CLI. The
// second makes the key if there is none.
inline constexpr std::string_view kSign = "--sign";
inline constexpr std::string_view kSignWithOwnKey = "--sign-with-own-key";

struct MadeSignature {
  std::string key;
  std::string value;
  CARREL_FIELDS(key, value)
};

using Signed = std::variant<MadeSignature, Error>;

}  // namespace carrel::wire
