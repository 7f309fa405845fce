#pragma once

#include <tensorwire/formats.h>

#include <string>

namespace tensorwire {

/// Refuses to let a delta replace the file that holds its base, which may be the only copy.
void refuse_replacing_base(const Format& format, const std::string& path, const Registry& registry,
                           const EncodeOptions& options);

}  // namespace tensorwire
