#pragma once

#include <tensorwire/options.h>

#include <filesystem>
#include <string>

namespace tensorwire::cli {

/// Where to keep what is too large for memory: beside `output`, or in the temporary folder if it is
/// empty or no ordinary file.
std::filesystem::path folder_beside(const std::string& output);

/// Options that decode a message of any size in little private memory. Past a few dozen MiB,
/// arrays go to mapped files with no name, which the kernel may page out and which vanish with
/// their last view. The files lie in `folder_beside(output)`, and the budget grows to half of the
/// free space there. Safe across threads.
DecodeOptions spilling_options(const std::string& output = {});

/// The bytes of a file. A long pipe is kept in such a file too, under the same budget.
Buffer map_input(const std::string& path, const std::string& output = {});

}  // namespace tensorwire::cli
