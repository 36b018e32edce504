#pragma once

#include <functional>

#include "programs/content/stack.h"
#include "programs/content/work.h"

namespace carrel::content {

// Layers that wait in the draft folder until their whole image is known to be good.
class NewLayers {
 public:
  void add(std::string draft, std::string name, uint64_t size);
  Result<> publish() const;

 private:
  struct Layer {
    std::string draft;
    std::string name;
    uint64_t size;
  };
  std::vector<Layer> layers_;
};

// The folder name for a layer, from a digest that covers it and all that lies beneath it.
std::string layer_name(std::string_view digest);
std::unexpected<Error> too_many_layers();

// Builds one image, layer by layer. A layer is neither fetched nor stored again if another image
// has it on top of the same lower layers.
class Builder {
 public:
  explicit Builder(Work& work) : work_(work) {}

  using Fetch = std::function<Result<Fd>()>;
  // `digest` is that of the uncompressed tar. `fetch` is called only if the layer is not stored
  // yet.
  Result<> add_layer(const std::string& digest, const std::string& label, const Fetch& fetch);
  // Adds the only layer of an image, which is already unpacked in the draft folder as `draft`.
  Result<> adopt_layer(const std::string& digest, std::string_view draft, uint64_t size);

  // Starts from the stored layers of `files`.
  Result<> continue_from(const Image& files);

  Result<Image> finish(std::string digest, std::vector<std::string> variables,
                       ImageSettings settings);

 private:
  void extend_chain(std::string_view digest);
  // Pushes the stored copy of the newest layer in the chain. Returns false if the store has none.
  Result<bool> reuse();
  Result<std::string> begin_layer();

  Work& work_;
  Stack stack_;
  std::string chain_;
  Image image_{.on_host = false};
  NewLayers new_layers_;
};

}  // namespace carrel::content
