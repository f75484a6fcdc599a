"""Tests the extension against PyTorch and CuPy. Needs both, and a GPU."""

import gc
import unittest

import cupy
import torch

from rust_kernels import saxpy, scaled

# Keeps a stream busy for about a tenth of a second, so that work in the wrong order shows.
CYCLES = 200_000_000
spin = cupy.RawKernel(
    'extern "C" __global__ void spin(long long cycles) {'
    "    for (long long start = clock64(); clock64() - start < cycles;) {}"
    "}",
    "spin",
)


def ones(*shape):
    return torch.ones(shape, device="cuda")


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__(stream=stream)


class Importing(unittest.TestCase):
    def test_tensors_change_in_place(self):
        for x in ones(3, 500), cupy.ones((3, 500), "f4"), Legacy(ones(3, 500)):
            for y in ones(3, 500), cupy.ones((3, 500), "f4"):
                saxpy(2, x, y)
                self.assertEqual(y.tolist(), [[3] * 500] * 3)

    def test_views_scalars_and_empty_tensors(self):
        for y in ones(5), cupy.ones(5, "f4"):
            saxpy(1, y[:2], y[3:])
            saxpy(4, ones(), y[1])
            saxpy(1, ones(0), y[:0])
            self.assertEqual(y.tolist(), [1, 5, 1, 2, 2])

    def test_the_kernel_is_ordered_on_pytorchs_current_stream(self):
        x, y = ones(4), ones(4)
        saxpy(0, x, y.fill_(1).mul_(1))
        torch.cuda.synchronize()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.cuda._sleep(CYCLES)
            x.fill_(5)
            saxpy(1, x, y)
            self.assertFalse(stream.query(), "the host waited")
            y.mul_(10)
            # Work on the default stream would now come too late.
            with torch.cuda.stream(torch.cuda.default_stream()):
                torch.cuda._sleep(2 * CYCLES)
            saxpy(1, x, y)
            self.assertEqual(y.tolist(), [65] * 4)
        torch.cuda.synchronize()

    def test_the_kernel_is_ordered_on_cupys_current_stream(self):
        x, y = cupy.ones(4, "f4"), cupy.ones(4, "f4")
        x.fill(5)
        saxpy(0, x, y)
        spin((1,), (1,), (cupy.int64(CYCLES),))
        ready = cupy.cuda.Stream.null.record()
        spin((1,), (1,), (cupy.int64(2 * CYCLES),))
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.wait_event(ready)
            saxpy(1, x, y)
            self.assertEqual(y.tolist(), [6] * 4)
        torch.cuda.synchronize()

    def test_a_producer_on_another_stream_is_waited_for(self):
        x, y = ones(4).fill_(1), cupy.zeros(4, "f4")
        saxpy(0, x, y)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(CYCLES)
            x.fill_(7)
            saxpy(1, x, y)
        self.assertEqual(y.tolist(), [7] * 4)

    def test_the_producer_gets_its_memory_back(self):
        def in_use():
            torch.cuda.synchronize()
            saxpy(0, ones(0), ones(0))
            gc.collect()
            return torch.cuda.memory_allocated()

        before = in_use()
        saxpy(1, ones(1 << 20), ones(1 << 20))
        self.assertRaises(ValueError, saxpy, 1, ones(1 << 20).double(), ones(1 << 20))
        self.assertEqual(in_use(), before)

    def test_mistakes_are_named(self):
        y = ones(2, 2)
        for x, error, words in [
            (y.double(), ValueError, "holds float64, not float32"),
            (y.bfloat16(), ValueError, "holds bfloat16, not float32"),
            (cupy.ones((2, 2), "i4"), ValueError, "holds int32, not float32"),
            (y.cpu(), ValueError, "in host memory"),
            (cupy.ones((2, 2), "f4").get(), ValueError, "in host memory"),
            (y.T, ValueError, r"strides \[1, 2\]"),
            (cupy.ones((2, 4), "f4")[:, ::2], ValueError, r"strides \[4, 2\]"),
            (ones(4), ValueError, "shape"),
            ([1.0], TypeError, "got `list`"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                saxpy(1, x, y)
        self.assertEqual(y.tolist(), [[1, 1], [1, 1]])


class Exporting(unittest.TestCase):
    def test_both_libraries_share_the_result(self):
        result = scaled(3, ones(2, 3))
        in_torch, in_cupy = torch.from_dlpack(result), cupy.from_dlpack(result)
        legacy = torch.utils.dlpack.from_dlpack(result.__dlpack__())
        del result
        self.assertEqual({in_cupy.data.ptr, legacy.data_ptr()}, {in_torch.data_ptr()})
        others = [scaled(9, ones(2, 3)) for _ in range(4)]
        for each in in_torch, in_cupy, legacy:
            self.assertEqual(each.tolist(), [[3] * 3] * 2)
        self.assertEqual(torch.from_dlpack(scaled(1, ones(0, 3))).shape, (0, 3))
        del others

    def test_the_consumers_stream_waits(self):
        x = ones(1000)
        torch.cuda._sleep(CYCLES)
        result = scaled(11, x)
        with torch.cuda.stream(torch.cuda.Stream()):
            self.assertEqual(torch.from_dlpack(result).tolist(), [11] * 1000)

    def test_memory_outlives_the_consumers_work(self):
        x, copy = ones(1000), ones(1000)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.from_dlpack(scaled(13, x))
            torch.cuda._sleep(CYCLES)
            copy.copy_(tensor)
            del tensor
        others = [scaled(-1, x) for _ in range(4)]
        torch.cuda.synchronize()
        self.assertEqual(copy.tolist(), [13] * 1000)
        del others

    def test_memory_is_freed_whether_or_not_a_capsule_is_taken(self):
        def round_trip():
            result = scaled(1, x)
            result.__dlpack__(), result.__dlpack__(max_version=(1, 0), stream=-1)
            tensor = torch.from_dlpack(result)
            self.assertEqual(tensor[-1].item(), 1)
            return tensor.data_ptr()

        x = ones(1 << 22)
        self.assertLess(len({round_trip() for _ in range(40)}), 10, "no memory was reused")

    def test_read_only_results_stay_so(self):
        frozen = scaled(2, ones(3), read_only=True)
        self.assertRaisesRegex(ValueError, "read-only", saxpy, 1, ones(3), frozen)
        self.assertRaisesRegex(BufferError, "read-only", frozen.__dlpack__)
        saxpy(1, frozen, y := ones(3))
        self.assertEqual(y.tolist(), [3] * 3)

    def test_requests_that_cannot_be_met_are_refused(self):
        result = scaled(1, ones(3))
        self.assertRaises(BufferError, result.__dlpack__, copy=True)
        self.assertRaises(BufferError, result.__dlpack__, dl_device=(1, 0))
        self.assertRaises(ValueError, result.__dlpack__, stream=-7)


if __name__ == "__main__":
    unittest.main()
