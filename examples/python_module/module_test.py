"""Uses the module as its users would: python3 module_test.py, with the module on PYTHONPATH."""

import unittest

import numpy as np
import standardize


class Standardize(unittest.TestCase):
    def test_it_agrees_with_numpy_for_any_strides(self) -> None:
        x = np.random.default_rng(1).normal(3, 2, (4, 50, 70)).astype(np.float32)
        for array in (x, x[1], x.T, x[::2, ::-1, 5:]):
            expected = (array - array.mean(-1, keepdims=True)) / np.sqrt(array.var(-1, keepdims=True) + 1e-5)
            np.testing.assert_allclose(standardize.apply(array), expected, atol=1e-4)

    def test_another_dtype_is_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "expected float32"):
            standardize.apply(np.zeros(3))


if __name__ == "__main__":
    print("Running on", standardize.instruction_set())
    unittest.main()
