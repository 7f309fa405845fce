// Saving, loading and converting. Usage: files FOLDER
#include <tensorwire/tensorwire.h>

#include <filesystem>
#include <iostream>

namespace tw = tensorwire;

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  std::filesystem::current_path(argv[1]);
  const tw::Registry registry = tw::Registry::standard();
  tw::Message made;
  made.add("weights", tw::Tensor::zeros(tw::DType::float32, {512, 8}));
  tw::save("model.safetensors", made, registry);

  const tw::Message model = tw::load("model.safetensors", registry);
  tw::save("model.tw", model, registry, {.compress = true});

  const tw::Format& npz = tw::format_named("npz");
  const tw::BufferChain bytes = tw::encode(npz, model, registry);  // In memory, in any format.
  const tw::Listing listing = tw::list(npz, bytes, registry);

  std::cout << listing.tensors[0].name << " takes " << listing.tensors[0].raw_size << " bytes\n";
  return tw::difference(tw::load("model.tw", registry), made) ? 1 : 0;
} catch (const tw::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
