#pragma once

#include "overlays/overlay.h"
#include "programs/content/work.h"

// Takes changes out of an upper layer, so that the sandbox sees the host's files again. No process
// of the sandbox may run meanwhile.
namespace carrel::changes {

// Puts all of the changes into the upper layer, since none can be dropped from a sealed one.
Result<> copy_sealed_layers_up(const content::Work& work, overlays::Overlay& overlay);

// Drops the change at `path`, and with `is_whole` all beneath it. Returns false, and drops nothing,
// if the sandbox has put a file in the place of a folder on the way.
Result<bool> drop_entry(overlays::Overlay& overlay, const std::string& path, bool is_whole);

// Drops an entry that the host has been given. A hard link stays, as a copy without changes,
// because the host may lack its other names.
Result<> drop_applied_entry(overlays::Overlay& overlay, const std::string& path);

// Lets the sandbox see the host's version of each of overlays::stale_copies() that is not open.
Result<> renew_stale_copies(overlays::Overlay& overlay);

// Removes what no longer stands for a change: needless whiteouts, empty folders, and kept contents.
// Stores the bases. With `is_mounted` the folders stay: the kernel goes on using one for as long as
// any file beneath it is open, even a file of the host's.
Result<> tidy(overlays::Overlay& overlay, bool is_mounted = false);

}  // namespace carrel::changes
