#pragma once

#include <string>

// A file beside the database holds a little room, so that what frees a full disk can still be
// recorded. These functions take the database's path, and block.
namespace carrel::db {

bool is_disk_full(const std::string& database);
// If the disk is full, gives up a part of the room, and returns true.
bool release_spare_room(const std::string& database);
// Takes the room back, if the disk has plenty.
void restore_spare_room(const std::string& database);

}  // namespace carrel::db
