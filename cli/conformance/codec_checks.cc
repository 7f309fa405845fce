#include <algorithm>
#include <cmath>

#include "cli/conformance/checks.h"
#include "core/envelope/codec_call.h"
#include "core/packed.h"
#include "registry/plugin_set.h"

namespace tensorwire::conformance::on_codec {
namespace {

// What a codec wrote for one tensor, as its decoder is shown it.
struct Encoding {
  Kind kind;
  DType dtype;
  std::vector<int64_t> shape;
  uint32_t version;
  std::vector<int64_t> parameters;
  std::vector<Tensor> arrays;  // Vectors.

  bool operator==(const Encoding& other) const {
    return parameters == other.parameters &&
           std::ranges::equal(arrays, other.arrays,
                              [](const Tensor& a, const Tensor& b) { return !difference(a, b); });
  }
};

Tensor vector_of(DType dtype, const Buffer& bytes) {
  const size_t count = bytes.size() / dtype.width();
  return Tensor::dense(Buffer::copy(bytes.bytes().first(count * dtype.width())), dtype,
                       {static_cast<int64_t>(count)});
}

// Stands between the host and a codec, and puts marked bytes around the memory that it asks for.
class Fence : public tw_output {
 public:
  /// A codec that calls `codec` behind this fence.
  Codec around(const Codec& codec) {
    codec_ = &codec;
    Codec fenced = codec;
    fenced.self = std::shared_ptr<void>(codec.self, this);
    fenced.abi.encode = call<&tw_codec::encode, tw_tensor>;
    fenced.abi.decode = call<&tw_codec::decode, tw_encoded>;
    return fenced;
  }

  void expect_intact() const { expect(intact_, "it wrote outside the memory that it was given"); }

 private:
  static constexpr size_t kMargin = 256;
  static constexpr std::byte kMark{0xc3};

  static tw_output* host(tw_output* self) { return static_cast<Fence*>(self)->host_; }

  static void* allocate_fenced(tw_output* self, uint64_t size) {
    const uint64_t whole = std::min<uint64_t>(size, INT64_MAX) + (2 * kMargin);
    auto* memory = static_cast<std::byte*>(host(self)->allocate(host(self), whole));
    if (memory == nullptr) return nullptr;
    for (std::byte* margin : {memory, memory + kMargin + size}) {
      std::fill_n(margin, kMargin, kMark);
      static_cast<Fence*>(self)->margins_.push_back(margin);
    }
    return memory + kMargin;
  }

  template <auto kFunction, class Input>
  static tw_status call(const void* erased, const Input* input, tw_output* out, tw_error* error) {
    auto& fence = *static_cast<Fence*>(const_cast<void*>(erased));
    fence.host_ = out;
    static_cast<tw_output&>(fence) = {sizeof(tw_output),
                                      [](tw_output* self, const tw_array* array) {
                                        return host(self)->add_array(host(self), array);
                                      },
                                      [](tw_output* self, const int64_t* values, uint32_t count) {
                                        return host(self)->add_parameters(host(self), values,
                                                                          count);
                                      },
                                      allocate_fenced,
                                      [](tw_output* self, const tw_array* array) {
                                        return host(self)->row_major(host(self), array);
                                      }};
    const Codec& codec = *fence.codec_;
    const tw_status status = (codec.abi.*kFunction)(codec.self.get(), input, &fence, error);
    fence.intact_ = std::ranges::all_of(fence.margins_, [](const std::byte* margin) {
      return std::count(margin, margin + kMargin, kMark) == kMargin;
    });
    return status;
  }

  const Codec* codec_ = nullptr;
  tw_output* host_ = nullptr;
  std::vector<const std::byte*> margins_;
  bool intact_ = true;
};

// Leaves the codec's own arrays in `call`.
Encoding encode(const Trial& trial, const Tensor& tensor, CodecCall& call) {
  Fence fence;
  const Codec codec = fence.around(trial.encoder(tensor));
  trial.encoding([&] { call.encode(codec, tensor); });
  fence.expect_intact();
  Encoding encoding{tensor.kind(),
                    tensor.dtype(),
                    tensor.shape().to_vector(),
                    codec.abi.version,
                    {call.parameters().begin(), call.parameters().end()},
                    {}};
  for (const Draft& array : call.arrays()) {
    const Packed packed(array);
    encoding.arrays.push_back(vector_of(DType(array.dtype), packed.range(0, packed.size())));
  }
  return encoding;
}

Encoding encode(const Trial& trial, const Tensor& tensor) {
  CodecCall call;
  return encode(trial, tensor, call);
}

// Checks the result as a backend would.
Tensor decode(const Trial& trial, const Encoding& encoding) {
  std::vector<Draft> arrays;
  arrays.reserve(encoding.arrays.size());
  for (const Tensor& array : encoding.arrays) arrays.push_back(Draft::of(array.arrays()[0]));
  const tw_tensor shown{sizeof(tw_tensor),
                        static_cast<uint32_t>(encoding.shape.size()),
                        encoding.kind.abi(),
                        encoding.dtype.abi(),
                        encoding.shape.data(),
                        arrays.data(),
                        sizeof(Draft),
                        static_cast<uint32_t>(arrays.size()),
                        0};
  const tw_encoded encoded{sizeof(tw_encoded), encoding.version, &shown, encoding.parameters.data(),
                           static_cast<uint32_t>(encoding.parameters.size())};
  const DecodeOptions options{.limits = {.max_allocation = kDamageBudget}};
  Delivery delivery(options);
  Fence fence;
  const Codec codec = fence.around(*trial.codec);
  CodecCall call;
  try {
    call.decode(codec, encoded, delivery, "");
  } catch (const Error&) {
    fence.expect_intact();
    throw;
  }
  fence.expect_intact();
  if (encoding.kind.is_plain() && call.arrays().size() != 1) {
    fail(ErrorCode::plugin, "it did not give one array");
  }
  Tensor tensor = assemble(encoding.kind, encoding.dtype, encoding.shape, call.arrays());
  validate(tensor, ErrorCode::bad_data);
  return tensor;
}

Encoding placed(Encoding encoding, const Placement& placement) {
  for (Tensor& array : encoding.arrays) array = place(array, placement);
  return encoding;
}

std::optional<Tensor> decode_damaged(const Trial& trial, const Encoding& encoding) {
  return unless_refused([&] { return decode(trial, placed(encoding, before_guard)); });
}

// Nothing if the tensor is too large to try, or is declined.
std::optional<Encoding> encode_again(const Trial& trial, const Tensor& tensor) {
  if (tensor.byte_size() > kDamageBudget || !trial.codec->claims(tensor.kind())) return {};
  try {
    return encode(trial, tensor);
  } catch (const Declined&) {
    return std::nullopt;
  } catch (const Error& error) {
    throw Violation(std::string("decode gave a tensor that encode refuses: ") + error.what());
  }
}

int64_t other_number(Trial& trial, int64_t number) {
  const auto bits = static_cast<uint64_t>(number);
  const std::array<uint64_t, 10> choices = {
      0,         bits + 1,          bits - 1,          2 * bits,          UINT64_MAX,
      INT32_MAX, uint64_t{1} << 32, uint64_t{1} << 62, uint64_t{1} << 63, INT64_MAX};
  return static_cast<int64_t>(choices[trial.below(choices.size())]);
}

// Changes, drops or repeats one item.
template <class T, class Change>
void alter_list(Trial& trial, std::vector<T>& list, const T& spare, Change change) {
  const size_t choice = trial.below(6);
  if (list.empty() || choice == 0) return list.push_back(list.empty() ? spare : T(list.back()));
  T& item = list[trial.below(list.size())];
  if (choice == 1) {
    list.erase(list.begin() + (&item - list.data()));
  } else {
    item = change(item);
  }
}

// Only in ways that a message can express, and that the host passes on to the codec.
Encoding alter(Trial& trial, Encoding encoding) {
  const Codec& codec = *trial.codec;
  switch (trial.below(8)) {
    case 0:
      alter_list(trial, encoding.parameters, int64_t{1},
                 [&](int64_t number) { return other_number(trial, number); });
      break;
    case 1:
      alter_list(trial, encoding.shape, int64_t{2},
                 [&](int64_t length) { return other_number(trial, length) & INT64_MAX; });
      encoding.shape.resize(std::min<size_t>(encoding.shape.size(), TW_MAX_RANK));
      break;
    case 2:
      if (const DType dtype = trial.random.dtype(); codec.claims(dtype)) encoding.dtype = dtype;
      encoding.kind = codec.kinds[trial.below(codec.kinds.size())];
      if (codec.abi.oldest_version != 0) {
        encoding.version =
            static_cast<uint32_t>(trial.random.number(codec.abi.oldest_version, codec.abi.version));
      }
      break;
    case 3:
      alter_list(
          trial, encoding.arrays, Tensor::zeros(DType::uint8, {1}),
          [&](const Tensor& array) { return vector_of(trial.random.dtype(), array.bytes()); });
      break;
    default:
      alter_list(trial, encoding.arrays, Tensor::zeros(DType::uint8, {0}),
                 [&](const Tensor& array) {
                   const Tensor copy = array.clone();
                   trial.damage(copy.bytes());
                   return copy;
                 });
  }
  return encoding;
}

bool lies_in(const tw_array& array, const tw_array& other) {
  return extent_of(other).overlaps(extent_of(array));
}

}  // namespace

void claims(Trial& trial) {
  const Codec& codec = *trial.codec;
  expect((codec.abi.flags & ~(TW_CODEC_LOSSY | TW_CODEC_ZERO_COPY | TW_CODEC_VERBATIM)) == 0,
         "it sets a flag that the ABI does not define");
  expect(!codec.has(TW_CODEC_LOSSY) || !codec.has(TW_CODEC_VERBATIM),
         "it cannot be both lossy and verbatim");
  if (codec.has(TW_CODEC_LOSSY)) {
    trial.try_each(Form::ordinary, 8, [&](const Tensor& tensor) {
      tw_error_bound bound{sizeof bound, NAN, NAN};
      codec.abi.error_bound(trial.encoder(tensor).self.get(), &bound);
      expect(bound.absolute >= 0 && bound.relative >= 0 &&
                 std::isfinite(bound.absolute + bound.relative),
             "both terms of its error bound must be set, finite and not negative");
    });
  }
  std::vector<Kind> unseen = codec.kinds;
  std::erase_if(unseen, [](Kind kind) { return kind.is_standard(); });
  for (size_t seed = 0; codec.abi.sample != nullptr && seed < std::max<size_t>(trial.rounds, 64);
       ++seed) {
    trial.note(fmt::format("sample {}", seed));
    const Tensor sample = CodecCall().sample(codec, seed);
    expect(codec.claims(sample.kind()) && codec.claims(sample.dtype()),
           "it has a kind or dtype that the codec does not claim");
    expect(!difference(sample, CodecCall().sample(codec, seed)),
           "it depends on more than its seed");
    std::erase(unseen, sample.kind());
  }
  trial.note("");
  if (!unseen.empty()) {
    throw Violation(fmt::format("it gives no sample of its kind {}", quote(unseen[0].name())));
  }
}

void bounds(Trial& trial) {
  const auto run = [&](const Tensor& tensor) {
    for (const auto guarded : {before_guard, after_guard}) {
      const Encoding encoding = encode(trial, place(tensor, guarded));
      trial.expect_faithful(tensor, decode(trial, placed(encoding, guarded)));
    }
  };
  trial.each(Form::ordinary, trial.rounds, run);
  trial.try_each(Form::strided, trial.rounds / 2, run);
}

void truncated(Trial& trial) {
  trial.each(Form::ordinary, trial.rounds, [&](const Tensor& tensor) {
    // Cutting may by chance give the very encoding of another tensor.
    const auto expect_refused = [&](const Encoding& cut) {
      const std::optional<Tensor> back = decode_damaged(trial, cut);
      expect(!back || !trial.mismatch(tensor, *back) || encode_again(trial, *back) == cut,
             "a truncated encoding was accepted, and gave other values");
    };
    const Encoding whole = encode(trial, tensor);
    for (size_t index = 0; index < whole.arrays.size(); ++index) {
      const int64_t count = whole.arrays[index].count();
      if (count == 0) continue;
      for (const int64_t kept : {count - 1, trial.random.number(0, count - 1), int64_t{0}}) {
        Encoding cut = whole;
        cut.arrays[index] = whole.arrays[index].slice(0, 0, kept);
        expect_refused(cut);
      }
    }
    for (Encoding cut = whole; !cut.arrays.empty(); expect_refused(cut)) cut.arrays.pop_back();
    if (whole.parameters.empty()) return;
    Encoding cut = whole;
    cut.parameters.pop_back();
    expect_refused(cut);
  });
}

void altered(Trial& trial) {
  trial.each(Form::ordinary, trial.rounds, [&](const Tensor& tensor) {
    const Encoding whole = encode(trial, tensor);
    for (int change = 0; change < 16; ++change) {
      Encoding other = alter(trial, whole);
      if (change % 4 == 0) other = alter(trial, other);
      if (const std::optional<Tensor> back = decode_damaged(trial, other)) {
        encode_again(trial, *back);
      }
    }
  });
}

void leaks(Trial& trial) {
  std::vector<Encoding> damaged;
  trial.each(Form::ordinary, 1 + (trial.rounds / 8), [&](const Tensor& tensor) {
    const Encoding whole = encode(trial, tensor);
    for (int change = 0; change < 6; ++change) damaged.push_back(alter(trial, whole));
  });
  expect_no_leak(trial, [&] {
    configured(*trial.codec, trial.subject.choice);
    for (const Encoding& encoding : damaged) {
      unless_refused([&] { return decode(trial, encoding); });
    }
  });
}

void zero_copy(Trial& trial) {
  if (!trial.codec->has(TW_CODEC_ZERO_COPY)) {
    throw NotApplicable("it does not claim TW_CODEC_ZERO_COPY");
  }
  trial.each(Form::ordinary, trial.rounds, [&](const Tensor& sample) {
    const Tensor tensor = sample.contiguous();
    if (!trial.codec->claims(tensor.kind())) throw Declined("it is dense");
    CodecCall call;
    const Encoding encoding = encode(trial, tensor, call);
    for (const Array& array : tensor.arrays()) {
      const auto shares = [&](const Draft& given) { return lies_in(given, array); };
      expect(array.count == 0 || std::ranges::any_of(call.arrays(), shares),
             "encode copied an array");
    }
    const Tensor back = decode(trial, encoding);
    for (const Array& array : back.arrays()) {
      const auto shares = [&](const Tensor& given) { return lies_in(array, given.arrays()[0]); };
      expect(array.count == 0 || std::ranges::any_of(encoding.arrays, shares),
             "decode copied an array");
    }
  });
}

void verbatim(Trial& trial) {
  if (!trial.codec->has(TW_CODEC_VERBATIM)) {
    throw NotApplicable("it does not claim TW_CODEC_VERBATIM");
  }
  trial.each(Form::ordinary, trial.rounds, [&](const Tensor& tensor) {
    if (!tensor.kind().is_plain()) throw Declined("the flag is for dense and strided tensors");
    const Encoding encoding = encode(trial, tensor);
    expect(encoding.arrays.size() == 1 && encoding.parameters.empty() &&
               encoding.arrays[0].dtype() == tensor.dtype() &&
               encoding.arrays[0].bytes().text() == tensor.contiguous().bytes().text(),
           "its encoding is not the values in row-major order");
  });
}

}  // namespace tensorwire::conformance::on_codec
