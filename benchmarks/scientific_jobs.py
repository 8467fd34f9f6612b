"""The calls that `scientific.py` times. Each takes a library's function and its inputs."""

import importlib

import numpy as np
import scipy.ndimage
import scipy.signal
import scipy.sparse

import fuseray as fr


class Inputs:
    """Arrays of about `side**2` elements, in the library `xp`."""

    def __init__(self, xp, side):
        self.xp, rng = xp, np.random.default_rng(0)
        noise = rng.standard_normal((side, side))
        mask = scipy.ndimage.uniform_filter(noise, 9) > 0.06
        labels, count = scipy.ndimage.label(mask)
        hosts = {
            "image": noise.astype(np.float32), "spectrum": noise.astype(np.complex64),
            "mask": mask, "seeds": noise > 3, "labels": labels, "index": np.arange(1, count + 1),
            "x": noise.ravel(), "y": noise.T.ravel(), "matrix": noise, "taps": noise[0, :63],
            "square": noise[: side // 2, : side // 2] / 8, "points": noise[:, :16].copy(),
            "positive": rng.uniform(0, 12, side**2), "other": rng.uniform(0, 12, side**2),
            "chance": rng.random(side**2), "grid": np.linspace(0, 1, side) ** 2,
            "places": rng.random((side**2, 2)), "frames": scipy.signal.stft(noise.ravel())[2],
            "side": noise.ravel()[: side**2 // 4],
        }  # fmt: skip
        vars(self).update({name: xp.asarray(host.copy()) for name, host in hosts.items()})
        on_host = xp in (np, fr)
        self.sos, self.ba = scipy.signal.butter(8, 0.2, output="sos"), scipy.signal.butter(4, 0.2)
        if not on_host:
            self.sos, self.ba = xp.asarray(self.sos), [xp.asarray(each) for each in self.ba]
        self.ndimage = {np: scipy.ndimage, fr: fr.image}.get(xp) or gpu_module("ndimage")
        csr = (
            {np: scipy.sparse, fr: fr.sparse}[xp].csr_array
            if on_host
            else gpu_module("sparse").csr_matrix
        )
        line = scipy.sparse.diags_array(
            [-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(side // 2,) * 2
        )
        laplacian = scipy.sparse.kronsum(line, line).tocsr()
        heights = 300 / np.arange(1.0, laplacian.shape[0] + 1)
        self.sparse, self.peaked = (
            csr(laplacian),
            csr(laplacian + scipy.sparse.diags_array(heights)),
        )
        self.corner, self.shape = csr(laplacian[: 8 * side, : 8 * side]), laplacian.shape


def gpu_module(name):
    return importlib.import_module(f"cupyx.scipy.{name}")


_CALLS = {
    "image": {
        "binary_erosion binary_dilation binary_opening binary_closing binary_hit_or_miss "
        "binary_fill_holes distance_transform_edt distance_transform_cdt "
        "remove_small_objects clear_border": lambda f, d: f(d.mask),
        "distance_transform_bf": lambda f, d: f(d.mask[:128, :128]),
        "binary_propagation": lambda f, d: f(d.seeds, mask=d.mask),
        "grey_opening grey_closing morphological_gradient morphological_laplace white_tophat "
        "black_tophat minimum_filter1d maximum_filter1d": lambda f, d: f(d.image, 5),
        "rank_filter percentile_filter": lambda f, d: f(d.image, 7, 5),
        "laplace prewitt spline_filter spline_filter1d threshold_otsu": lambda f, d: f(d.image),
        "gaussian_laplace gaussian_gradient_magnitude": lambda f, d: f(d.image, 2),
        "generic_laplace generic_gradient_magnitude": lambda f, d: f(d.image, d.ndimage.sobel),
        "fourier_gaussian fourier_uniform fourier_ellipsoid fourier_shift": lambda f, d: f(
            d.spectrum, 2.5
        ),
        "sum_labels mean variance standard_deviation minimum maximum median minimum_position "
        "maximum_position extrema center_of_mass": lambda f, d: f(d.image, d.labels, d.index),
        "histogram": lambda f, d: f(d.image, -2, 2, 8, d.labels, d.index[:100]),
        "find_objects": lambda f, d: f(d.labels),
        "value_indices": lambda f, d: f(d.labels % 8),
        "regionprops_table": lambda f, d: f(
            d.labels, d.image, ["area", "centroid", "intensity_mean"]
        ),
    },
    "special": {
        "digamma entr i0 i0e i1 i1e j0 j1 y0 y1 k0 k1": lambda f, d: f(d.positive),
        "erfcx exprel log_expit log_ndtr ndtr logsumexp": lambda f, d: f(d.x),
        "erfinv erfcinv logit ndtri": lambda f, d: f(d.chance),
        "beta betaln gammainc gammaincc kl_div rel_entr xlogy xlog1py": lambda f, d: f(
            d.positive, d.other
        ),
        "betainc": lambda f, d: f(d.positive, d.other, d.chance),
        "softmax log_softmax": lambda f, d: f(d.image, axis=1),
    },
    "signal": {
        "detrend hilbert periodogram spectrogram stft welch": lambda f, d: f(d.x),
        "coherence csd": lambda f, d: f(d.x, d.y),
        "istft": lambda f, d: f(d.frames),
        "decimate": lambda f, d: f(d.x, 4),
        "filtfilt": lambda f, d: f(*d.ba, d.x),
        "sosfiltfilt": lambda f, d: f(d.sos, d.x),
        "find_peaks": lambda f, d: f(d.x, prominence=1, wlen=101),
        "medfilt2d": lambda f, d: f(d.image),
        "oaconvolve": lambda f, d: f(d.x, d.taps),
        "resample": lambda f, d: f(d.x, len(d.x) // 2),
        "resample_poly": lambda f, d: f(d.x, 2, 3),
        "upfirdn": lambda f, d: f(d.taps, d.x, 2, 3),
        "savgol_filter": lambda f, d: f(d.x, 15, 3),
    },
    "fft": {"dct idct dst idst dctn idctn dstn idstn": lambda f, d: f(d.image)},
    "sparse": {
        "hstack vstack block_diag": lambda f, d: f([d.sparse, d.sparse]),
        "block_array": lambda f, d: f([[d.sparse, None], [d.sparse, d.sparse]]),
        "tril triu linalg.norm": lambda f, d: f(d.sparse),
        "random_array": lambda f, d: f(d.shape, density=4 / d.shape[0], rng=0),
        "linalg.aslinearoperator": lambda f, d: f(d.sparse).matvec(d.side),
        "linalg.bicgstab linalg.gmres linalg.minres": lambda f, d: f(d.sparse, d.side),
        "linalg.lsqr": lambda f, d: f(d.sparse, d.side, iter_lim=30),
        "linalg.eigsh linalg.svds": lambda f, d: f(d.peaked, 4),
        "linalg.spsolve": lambda f, d: f(d.corner, d.x[: d.corner.shape[0]]),
    },
    "linalg": {"expm": lambda f, d: f(d.square)},
    "spatial.distance": {
        "cdist": lambda f, d: f(d.points, d.points),
        "pdist": lambda f, d: f(d.points),
    },
    "interpolate": {
        "interpn": lambda f, d: f((d.grid, d.grid), d.matrix, d.places),
        "RegularGridInterpolator": lambda f, d: f((d.grid, d.grid), d.matrix, "nearest")(d.places),
    },
}
JOBS = {
    f"{module}.{name}": call
    for module, calls in _CALLS.items()
    for names, call in calls.items()
    for name in names.split()
}
