#include "services/cells/recent_pictures.h"

namespace carrel::cells {
namespace {

constexpr size_t kMostPictureBytes = size_t{2} << 20U;
constexpr size_t kMostKeptPictures = 50;

}  // namespace

bool RecentPictures::take(LiveSandbox& sandbox, const std::string& call,
                          const json::object& output) {
  const json::object* data = object_at(&output, "data");
  const std::string_view type =
      string_at(data, "image/png") != nullptr ? "image/png" : "image/jpeg";
  const json::string* base64 = string_at(data, type);
  if (base64 == nullptr) return false;
  if (base64->size() > kMostPictureBytes) return true;
  if (!sandbox.attachment<RecentPictures>()) sandbox.attach(std::make_shared<RecentPictures>());
  const std::shared_ptr<RecentPictures> recent = sandbox.attachment<RecentPictures>();
  recent->pictures.push_back({call, type, std::string(*base64)});
  recent->bytes += base64->size();
  while (recent->bytes > kMostPictureBytes || recent->pictures.size() > kMostKeptPictures) {
    recent->bytes -= recent->pictures.front().base64.size();
    recent->pictures.pop_front();
  }
  return true;
}

}  // namespace carrel::cells
