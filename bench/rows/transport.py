"""Channels and all-to-all, between two processes on a core each."""

from bench.environments import python_peer
from bench.harness import ROOT, Comparison, Program, built

SOCKETS = built("transport")
RANKS = built("ranks")
GLOO = python_peer("bench.peers.gloo")


def mpi(*settings: str) -> Program:
    launcher = [ROOT / "tests" / "support" / "local-mpirun", "2", "--bind-to", "core"]
    return Program(lambda: [*map(str, launcher), *settings, *built("mpi").prepare()])


MPI_SHARED_MEMORY = mpi("--mca", "btl", "self,vader")
MPI_TCP = mpi("--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo")


def channel(size: str) -> list[Comparison]:
    case, work = f"channel/{size}", f"Channel on loopback TCP, {size}"
    raw = {"raw socket": SOCKETS(f"{case}/raw")}
    return [
        Comparison(15, f"{work}, no checksums", SOCKETS(f"{case}/plain"), raw, 0.85),
        Comparison(15, work, SOCKETS(f"{case}/checked"), raw, 0.7),
    ]


def over_tcp(size: str, gloo_goal: float) -> Comparison:
    case = f"all-to-all/{size}"
    ours = SOCKETS(f"{case}/checked")
    return Comparison(16, f"All-to-all on TCP, {size}", ours, {"gloo": GLOO(case)}, gloo_goal)


def over_mpi(size: str) -> Comparison:
    case = f"all-to-all/{size}"
    raw = {"MPI_Alltoall": MPI_SHARED_MEMORY(f"{case}/raw")}
    return Comparison(
        17, f"All-to-all on MPI, {size}", MPI_SHARED_MEMORY(f"{case}/link"), raw, 0.85
    )


def growth(link: str, part: str) -> Comparison:
    """Ten times the ranks may cost each rank fifteen times the time."""
    case = f"{link}/{part}"
    work = f"Growth: 30 ranks on {link}, parts of {part}"
    few = {"3 ranks, a hundred times": RANKS(f"{case}/3")}
    return Comparison(24, work, RANKS(f"{case}/30"), few, 0.67)


LARGE = "all-to-all/64 MiB"
OPEN_MPI = {"Open MPI over TCP": MPI_TCP(f"{LARGE}/raw")}

COMPARISONS = [
    *channel("100 B"),
    *channel("1 MiB"),
    *channel("64 MiB"),
    over_tcp("1 KiB", 3),
    over_tcp("1 MiB", 4),
    Comparison(16, "All-to-all on TCP, 64 MiB", SOCKETS(f"{LARGE}/checked"), OPEN_MPI, 1),
    Comparison(
        16, "All-to-all on TCP, 64 MiB, no checksums", SOCKETS(f"{LARGE}/plain"), OPEN_MPI, 1
    ),
    over_mpi("1 MiB"),
    over_mpi("64 MiB"),
    *(growth(link, part) for link in ("threads", "sockets") for part in ("1 KiB", "64 KiB")),
]
