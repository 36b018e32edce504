#pragma once

#include <string>
#include <variant>
#include <vector>
#include "lib/base/fields.h"
#include "model/environment/environment.h"

namespace carrel::wire {

// What the daemon asks of carrel-host, which keeps its sandboxes on another machine. A `machine` is
// the channel of the call that started it.

// The reply is the id of the site: the folder in which this install keeps its sandboxes there.
struct IdentifySshHost {
  // Given for a rented machine, which is one sandbox. Only a new one may lack this name so far.
  std::string name;
  bool is_new = false;
  CARREL_FIELDS(name, is_new)
};

// Ends whichever carrel-host has the site, and sweeps up after it. It comes before any call below.
// The reply lists the folders of the bundles that the site has.
struct TakeCharge {
  std::vector<std::string> disks;
  // Those that it may keep.
  std::vector<std::string> bundles;
  uint32_t pool_size = 0;
  CARREL_FIELDS(disks, bundles, pool_size)
};

// It is never answered, and so keeps the heartbeats going.
struct StayInTouch {
  CARREL_FIELDS()
};

// The stream `in` has the tree.
struct PutBundle {
  std::string folder;
  CARREL_FIELDS(folder)
};

// The disk's name comes on the stream `err`. The streams `in` and `out` are then the guest's, and
// the reply says how the machine ended.
struct StartMachine {
  bool keeps_disk = false;
  std::string disk;
  // Each one's folder and target.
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

using HostCall = std::variant<IdentifySshHost, TakeCharge, StayInTouch, PutBundle, StartMachine,
                              KeepDisk, EnforceLimits, AttachBundle, EndMachine, RemoveDisk>;

// All that is put on the other machine. They are static, and find each other in one folder.
inline constexpr std::array<std::string_view, 3> kHostPrograms{"carrel-host", "carrel-launcher",
                                                               "carrel-guest"};

}  // namespace carrel::wire
