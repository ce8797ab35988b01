import numpy as np
import pytest

from lmkit.text.digits import put_real


def written(value):
    out = np.zeros(17, np.uint8)
    return out[: put_real(out, 0, np.float32(value), ord(" "))].tobytes().decode()


def test_numbers_are_written_to_eight_digits():
    rng = np.random.default_rng(0)
    values = np.float32([*rng.normal(size=3000) * 10.0 ** rng.integers(-40, 37, 3000), 1e-45])
    for value in [*values, *np.float32(10.0 ** np.arange(-9, 12)), np.float32(0.0099999999)]:
        assert float(written(value)) == pytest.approx(float(value), rel=6e-8, abs=0)
    for value in (0, 1, -2.5, 100, 0.0625, 12345.5):
        assert written(value) == f"{value:.8g} "
