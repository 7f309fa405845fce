// What the calls of this process do with the messages that they receive.
#pragma once

#include <tensorwire/grpc/buffers.h>

#include <memory>

#include "transport/budget.h"

namespace tensorwire::grpc {

/// One for the process, since a generated service gives us no object to keep it in.
const std::shared_ptr<transport::SharedBudget>& shared_budget();

/// Gives the tensors memory of their own, which is charged to `share`. Views would not do: on an
/// in-process channel, the slices are the sender's very tensors.
Message decode_received(const ::grpc::ByteBuffer& buffer, const Registry& registry,
                        const DecodeOptions& options, transport::BudgetShare& share);

}  // namespace tensorwire::grpc
