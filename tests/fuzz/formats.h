// What other targets borrow from those of the formats.
#pragma once

#include <tensorwire/formats.h>

#include <optional>
#include <string>
#include <vector>

namespace tensorwire::fuzz {

/// Small tensors of every kind.
std::vector<Tensor> seed_tensors();
std::vector<std::string> format_seeds(const Format& format);

/// What the seeds that are deltas were encoded against.
Message new_base();

/// Nothing if it is refused, or the format has no reader for streams.
std::optional<Message> read_from_stream(const Format& format, std::string_view input,
                                        size_t block_size, const DecodeOptions& options);

/// A wire message with its checksums made right, as far as it can be parsed.
std::string with_repaired_sums(std::string_view input);

}  // namespace tensorwire::fuzz
