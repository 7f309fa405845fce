#include <tensorwire.pb.h>
#include <tensorwire/protobuf_io.h>
#include <tensorwire/tensorwire.h>

namespace tw = tensorwire;

int main() {
  const tw::Registry registry = tw::Registry::standard();
  tw::Message message;
  message.add("weights", tw::Tensor::adopt(std::vector<float>{1, 2, 3}));
  tw::v1::Message proto;
  tw::protobuf::to_proto(message, proto, registry);
  const bool exact = !tw::difference(tw::protobuf::from_proto(proto, registry), message);
  return exact && proto.tensors_size() == 1 ? 0 : 1;
}
