#pragma once

#include <string>
#include <variant>
#include <vector>
#include "lib/base/fields.h"
#include "model/environment/environment.h"

namespace carrel::wire {

// What the daemon asks of carrel-host, which keeps its sandboxes on another machine. A `machine` is
// the channel of the call that started it.

// The reply is the id of the SSH host's state folder, in which this installation keeps its
// sandboxes on that machine.
struct IdentifySshHost {
  // Set only for a cloud machine, which holds one sandbox. The machine must already have this name,
  // unless `is_new` is true.
  std::string name;
  bool is_new = false;
  CARREL_FIELDS(name, is_new)
};

// Takes the state folder over from any other carrel-host, and cleans up after that process. Must
// come before any of the calls below. The reply lists the folders of the bundles stored there.
struct ClaimStateFolder {
  std::vector<std::string> disks;
  // The bundles that the host may keep.
  std::vector<std::string> bundles;
  uint32_t pool_size = 0;
  CARREL_FIELDS(disks, bundles, pool_size)
};

// A call that is never answered. Heartbeats are sent only while a call is open, so this keeps them
// going.
struct KeepAlive {
  CARREL_FIELDS()
};

// Stores a bundle on the host. The stream `in` carries it, in the format of protocol/tree.h.
struct PutBundle {
  std::string folder;
  CARREL_FIELDS(folder)
};

// Starts a sandbox. The disk's name comes on the stream `err`. The streams `in` and `out` then
// carry the guest's protocol, and the reply says how the machine ended.
struct StartMachine {
  bool keeps_disk = false;
  std::string disk;
  // Each bundle's folder on the host, and its target path in the sandbox.
  std::vector<NamedText> bundles;
  Limits limits;
  CARREL_FIELDS(keeps_disk, disk, bundles, limits)
};

struct KeepDisk {
  uint32_t machine = 0;
  CARREL_FIELDS(machine)
};

struct EnforceLimits {
  uint32_t machine = 0;
  Limits limits;
  CARREL_FIELDS(machine, limits)
};

struct AttachBundle {
  uint32_t machine = 0;
  std::string digest;
  std::string target;
  CARREL_FIELDS(machine, digest, target)
};

struct EndMachine {
  uint32_t machine = 0;
  CARREL_FIELDS(machine)
};

struct RemoveDisk {
  std::string disk;
  CARREL_FIELDS(disk)
};

using HostCall = std::variant<IdentifySshHost, ClaimStateFolder, KeepAlive, PutBundle, StartMachine,
                              KeepDisk, EnforceLimits, AttachBundle, EndMachine, RemoveDisk>;

// The only programs that are copied to the other machine. They are static, and must be in one
// folder to find each other.
inline constexpr std::array<std::string_view, 3> kHostPrograms{"carrel-host", "carrel-launcher",
                                                               "carrel-guest"};

}  // namespace carrel::wire
