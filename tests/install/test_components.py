"""Asks `find_package` for the components of a moved install."""

import pytest
from conftest import ROOT

CONFIGURE = f"cmake -S '{ROOT}/tests/install/components' -B ."
COMPONENTS = ["conformance", "grpc", "mpi", "protobuf", "transport"]


def test_every_installed_component_is_found(install, tmp_path):
    package = install.libraries / "cmake/tensorwire"
    installed = [name for name in COMPONENTS if (package / f"tensorwire-{name}.cmake").exists()]
    assert "conformance" in installed
    install.shell(f"{CONFIGURE} '-DCOMPONENTS={';'.join(installed)}'", tmp_path)


def test_a_missing_component_is_named_unless_it_is_optional(install, tmp_path):
    configure = f"{CONFIGURE} -DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON"
    install.shell(f"{configure} '-DOPTIONAL=transport;unknown'", tmp_path)
    error = install.shell(f"{configure} -DOPTIONAL= -DCOMPONENTS=transport", tmp_path, fails=True)
    assert "The component transport is not installed" in " ".join(error.split())


@pytest.mark.large
@pytest.mark.parametrize("component", COMPONENTS)
def test_a_program_runs_with_one_component(install, tmp_path, component):
    program = f"./with_{component}"
    if component == "mpi":
        program = f"'{ROOT}/tests/support/local-mpirun' 3 --mca btl self,vader {program} mpi"
    install.shell(f"{CONFIGURE} -DCOMPONENTS={component}\ncmake --build .\n{program}", tmp_path)
