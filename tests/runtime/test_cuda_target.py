import pytest

from fuseray._runtime.base import UnavailableError
from fuseray._runtime.cuda.target import choose_target

CUDA_12_4 = (12, 4), [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]
CUDA_13_0 = (13, 0), [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]


def choose(capability, toolkit, driver=(13, 2)):
    return str(choose_target(capability, toolkit[1], toolkit[0], driver))


@pytest.mark.parametrize(
    ("capability", "with_12", "with_13"),
    [
        ((5, 0), "sm_50", None),
        ((6, 1), "sm_61", None),
        ((7, 0), "sm_70", None),
        ((7, 5), "sm_75", "sm_75"),
        ((8, 6), "sm_86", "sm_86"),
        ((8, 8), "sm_87", "sm_88"),
        ((9, 0), "sm_90", "sm_90"),
        ((10, 0), "compute_90", "sm_100"),
        ((10, 7), "compute_90", "sm_103"),
        ((12, 0), "compute_90", "sm_120"),
        ((14, 0), "compute_90", "compute_121"),
    ],
)
def test_choice_for_each_gpu(capability, with_12, with_13):
    assert choose(capability, CUDA_12_4) == with_12
    if with_13:
        assert choose(capability, CUDA_13_0) == with_13
        return
    with pytest.raises(UnavailableError) as refusal:
        choose(capability, CUDA_13_0)
    for fact in (
        "7.5 or more",
        f"capability {capability[0]}.{capability[1]}",
        "NVRTC 13.0",
        "CUDA 13.2",
    ):
        assert fact in str(refusal.value)
    assert 'pip install "cuda-bindings==12.*" "nvidia-cuda-nvrtc-cu12==12.*"' in str(refusal.value)


def test_a_gpu_too_old_for_every_toolkit():
    with pytest.raises(UnavailableError, match=r"capability 3\.7.*No CUDA release"):
        choose((3, 7), CUDA_12_4)


def test_an_older_driver_of_the_same_release_takes_machine_code_but_not_ptx():
    assert choose((8, 6), CUDA_12_4, driver=(12, 0)) == "sm_86"
    with pytest.raises(UnavailableError, match=r"driver is too old.*nvrtc-cu12==12\.2\.\*"):
        choose((10, 0), CUDA_12_4, driver=(12, 2))


def test_a_driver_of_an_older_release():
    with pytest.raises(UnavailableError, match=r"NVRTC 13\.0.*CUDA 12\.8.*uninstall.*bindings==12"):
        choose((8, 6), CUDA_13_0, driver=(12, 8))
    with pytest.raises(UnavailableError, match=r"Update the NVIDIA driver to one for CUDA 12\.4$"):
        choose((8, 6), CUDA_12_4, driver=(11, 8))
