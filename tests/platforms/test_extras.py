"""One case of each optional package, for its oldest version. Each is skipped where it is absent."""

import numpy as np
import pytest
from support import same, sample

import fuseray as fr

PICTURE = abs(sample((20, 30, 3), "i2")).astype("u1")


@pytest.mark.parametrize("name", ["é.png", "picture.tiff"])
def test_image_files(cpu, tmp_path, name):
    pytest.importorskip("tifffile")
    fr.io.imwrite(tmp_path / name, fr.array(PICTURE))
    same(fr.io.imread(tmp_path / name), PICTURE)


def test_a_plot(cpu, tmp_path):
    pytest.importorskip("matplotlib")
    with fr.plot.Window(output=tmp_path / "plot.gif", frames=1) as window:
        window.imshow(fr.array(PICTURE))
        window.show()
    assert np.ptp(np.array(fr.io.imread(tmp_path / "plot.gif"))) > 0


def test_dask(cpu):
    da = pytest.importorskip("dask.array")
    assert da.from_array(fr.arange(100), chunks=25).sum().compute() == 4950
