// Groups over an MPI communicator.
#pragma once

#include <mpi.h>
#include <tensorwire/group.h>

#include <memory>

namespace tensorwire::mpi {

/// Every rank of `communicator` calls this. The link works on a duplicate, so it never meets the
/// program's own messages. It calls MPI on the caller's thread alone, and refuses one that MPI's
/// thread level does not allow. Ask for at least `MPI_THREAD_FUNNELED`: large copies use workers.
///
/// MPI cannot take back a transfer. After a failure in which a peer did not answer, tensors that
/// own their memory are kept alive, and borrowed memory must stay valid until `MPI_Finalize`.
TENSORWIRE_API std::unique_ptr<Link> link(MPI_Comm communicator, const Wait& wait = {});

/// A group over `link(communicator)`.
TENSORWIRE_API Group join(MPI_Comm communicator, Registry registry,
                          const GroupOptions& options = {});

}  // namespace tensorwire::mpi
