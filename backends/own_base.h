#pragma once

#include <tensorwire/formats.h>

#include <string>

#include "core/file.h"

namespace tensorwire {

/// Refuses a finished `delta` that needs what is now at `path`, which may be its base's only copy.
void refuse_replacing_base(const Format& format, const NewFile& delta, const std::string& path,
                           const Registry& registry);

}  // namespace tensorwire
