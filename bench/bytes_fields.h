// Tensors in generated protobuf code, as services usually send them: copied into `bytes` fields.
#pragma once

#include <tensorwire.pb.h>
#include <tensorwire/message.h>

#include <string>
#include <vector>

#include "bench/inputs.h"

namespace bench {

inline tensorwire::Message floats(size_t bytes) {
  tensorwire::Message message;
  message.add("weights", filled({static_cast<int64_t>(bytes / sizeof(float))}));
  return message;
}

/// What such a service has at hand, so that our accessors are not timed as the peer's.
struct Variable {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  tensorwire::Buffer values;
  std::vector<tensorwire::Buffer> extras;  ///< Row ids and LoD.
};

inline std::vector<Variable> variables_of(const tensorwire::Message& message) {
  std::vector<Variable> variables;
  for (const auto& [name, tensor] : message) {
    Variable variable{std::string(name),
                      std::string(tensor.dtype().name()),
                      tensor.shape().to_vector(),
                      tensor.arrays().back().buffer(),
                      {}};
    if (tensor.arrays().size() > 1) variable.extras.push_back(tensor.arrays()[0].buffer());
    for (const tensorwire::Array& level : tensor.attributes()) {
      variable.extras.push_back(level.buffer());
    }
    variables.push_back(std::move(variable));
  }
  return variables;
}

inline void fill(tensorwire::v1::Message& proto, const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    tensorwire::v1::Tensor& tensor = *proto.add_tensors();
    tensor.set_name(variable.name);
    tensor.set_dtype(variable.dtype);
    for (const int64_t length : variable.shape) tensor.add_shape(length);
    // `set_data(pointer, size)` would copy twice.
    tensor.mutable_data()->assign(variable.values.text());
    for (const tensorwire::Buffer& extra : variable.extras) {
      tensor.add_attributes()->mutable_data()->assign(extra.text());
    }
  }
}

}  // namespace bench
