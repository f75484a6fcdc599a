"""The peers' side of `cargo bench --bench peers -- kernels elementwise algorithms`, which starts this script.

Each line of input calls a method of `Server`, and gets one line in answer. A job gives the tensor
that cuda-rt writes, what belongs there, and the peers, which each return their result.
"""

import os
import subprocess
import sys
from functools import partial

import cupy
import torch
import torch._inductor.config
import triton
import triton.language as tl

EPSILON = 1e-6
# The largest norm of the error, relative to that of a float64 result.
TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 4e-3}
# A peer that takes longer than this for one run gets one sample.
SLOW_SECONDS = 0.003

VECTOR_SHAPES = [
    triton.Config({"BLOCK": block}, num_warps=warps)
    for block, warps in [(512, 4), (1024, 4), (4096, 8), (16384, 16)]
]
ROW_SHAPES = [triton.Config({}, num_warps=warps) for warps in (4, 8, 16)]


@triton.autotune(VECTOR_SHAPES, key=["n"], restore_value=["y"])
@triton.jit
def saxpy_kernel(a, x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, a * tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.autotune(ROW_SHAPES, key=["COLUMNS"])
@triton.jit
def softmax_kernel(x, y, COLUMNS: tl.constexpr):
    at = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    row = tl.load(x + at).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers * (1 / tl.sum(powers)))


@triton.autotune(ROW_SHAPES, key=["COLUMNS"])
@triton.jit
def rms_norm_kernel(x, weights, y, epsilon, COLUMNS: tl.constexpr):
    columns = tl.arange(0, COLUMNS)
    at = tl.program_id(0) * COLUMNS + columns
    row = tl.load(x + at).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / COLUMNS + epsilon)
    tl.store(y + at, row * scale * tl.load(weights + columns).to(tl.float32))


def through_triton(kernel, grid, result, *arguments):
    kernel[grid](*arguments)
    return result


def compiled(function, *arguments):
    function = torch.compile(function, dynamic=False)
    return lambda: function(*arguments)


def blocks_for(n):
    return lambda shape: (triton.cdiv(n, shape["BLOCK"]),)


def matrix(buffer, rows, columns):
    return buffer[: rows * columns].view(rows, columns)


def saxpy(n, x, y, **_):
    cupy_x, cupy_y = cupy.asarray(x), cupy.asarray(y)
    update = cupy.ElementwiseKernel("float32 a, float32 x", "float32 y", "y += a * x")
    return y, y.double() + 0.5 * x.double(), {
        "CuPy": lambda: update(0.5, cupy_x, cupy_y),
        "Triton": lambda: through_triton(saxpy_kernel, blocks_for(n), y, 0.5, x, y, n),
        "torch.compile": compiled(lambda x, y: y.add_(0.5 * x), x, y),
    }


def transpose(rows, columns, x, y, **_):
    x, y = matrix(x, rows, columns), matrix(y, columns, rows)
    return y, x.double().T, {"torch.compile": compiled(lambda x: x.T.contiguous(), x)}


def softmax(rows, columns, a, c, **_):
    x, y = matrix(a, rows, columns), matrix(c, rows, columns)
    return y, x.double().softmax(1), {
        "Triton": lambda: through_triton(softmax_kernel, (rows,), y, x, y, columns),
        "torch.compile": compiled(lambda x: x.softmax(1), x),
    }


def rms_norm(rows, columns, a, b, c, **_):
    def norm(x, weights):
        return torch.nn.functional.rms_norm(x, (columns,), weights, EPSILON)

    x, weights, y = matrix(a, rows, columns), b[:columns], matrix(c, rows, columns)
    return y, norm(x.double(), weights.double()), {
        "Triton": lambda: through_triton(
            rms_norm_kernel, (rows,), y, x, weights, y, EPSILON, columns
        ),
        "torch.compile": compiled(norm, x, weights),
    }


def top_k(rows, columns, k, x, y, **_):
    x = matrix(x, rows, columns)
    expected = x.sort(descending=True).values[:, :k].double()
    return matrix(y, rows, k), expected, {"torch.topk": lambda: torch.topk(x, k).values}


def moments(mean, deviation):
    """Random numbers have no expected values, so their error is a tenth of that of two moments."""
    return lambda x: (abs(x.mean() - mean) + abs(x.std() - deviation)) / 10


def uniform(_n, y, **_):
    return y.zero_(), moments(0.5, 12**-0.5), {"PyTorch": y.uniform_}


def normal(_n, y, **_):
    return y.zero_(), moments(0, 1), {"PyTorch": y.normal_}


def product(is_transposed, repeats, batch, m, n, k, a, b, c, **_):
    def matrices(buffer, rows, columns):
        return buffer[: batch * rows * columns].view(batch, rows, columns).squeeze(0)

    a, c = matrices(a, m, k), matrices(c, m, n)
    b = matrices(b, n, k).mT if is_transposed else matrices(b, k, n)
    # cuBLAS sets itself up at its first call, which a capture does not allow.
    torch.matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            torch.matmul(a, b, out=c)
    return c, a.double() @ b.double(), {"cuBLAS": writing(c, graph.replay)}


JOBS = {job.__name__: job for job in (saxpy, transpose, softmax, rms_norm, top_k, uniform, normal)}
JOBS.update(matmul=partial(product, False), linear=partial(product, True))

# CuPy has no bf16 of its own, so it moves those as their bits.
CUPY_TYPES = {torch.float32: "float32", torch.bfloat16: "uint16"}
CUPY_CONVERSIONS = """
__device__ float widen(float x) { return x; }
__device__ float widen(unsigned short x) { return __uint_as_float(unsigned(x) << 16); }
__device__ void narrow(float& out, float x) { out = x; }
__device__ void narrow(unsigned short& out, float x) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(out) : "f"(x));
}
"""
# CuPy reduces with CUB where it can, and that code expects the names of its built-in reductions.
CUPY_NAMES_FOR_CUB = "typedef T type_in0_raw, type_out0_raw;"


def in_cupy(tensor):
    return cupy.from_dlpack(tensor.view(getattr(torch, CUPY_TYPES[tensor.dtype])))


def writing(result, kernel, *arguments, **options):
    def run():
        kernel(*arguments, **options)
        return result

    return run


def scale_and_add(addend, rows, columns, x, y, out):
    x, y, out = matrix(x, rows, columns), addend(y, rows, columns), matrix(out, rows, columns)
    kernel = cupy.ElementwiseKernel(
        "float32 a, T x, T y", "T out", "narrow(out, a * widen(x) + widen(y))",
        preamble=CUPY_CONVERSIONS,
    )
    return out, 0.5 * x.double() + y.double(), {
        "CuPy": writing(out, kernel, cupy.float32(0.5), *map(in_cupy, (x, y, out))),
        "torch.compile": compiled(lambda x, y: 0.5 * x + y, x, y),
    }


def sum_of_squares(axes, rows, columns, x, _, out):
    x = matrix(x, rows, columns)
    expected = x.double().square().sum(axes, keepdim=True)
    out = matrix(out, *expected.shape)
    kernel = cupy.ReductionKernel(
        "T in0", "T out0", "widen(in0) * widen(in0)", "a + b", "narrow(out0, a)", "0",
        reduce_type="float", preamble=CUPY_CONVERSIONS + CUPY_NAMES_FOR_CUB,
    )
    return out, expected, {
        "CuPy": writing(out, kernel, in_cupy(x), in_cupy(out), axis=axes, keepdims=True),
        "torch.compile": compiled(lambda x: (x * x).sum(axes, keepdim=True), x),
    }


def on_buffers(job, names, rows, columns, **buffers):
    # Each job is then the first for its function, as in the process that compiled it.
    torch.compiler.reset()
    return job(rows, columns, *(buffers[name] for name in names))


ELEMENTWISE = {
    "contiguous": partial(scale_and_add, matrix),
    "broadcast_row": partial(scale_and_add, lambda y, _, columns: matrix(y, 1, columns)),
    "transposed": partial(scale_and_add, lambda y, rows, columns: matrix(y, columns, rows).T),
    "along_rows": partial(sum_of_squares, (1,)),
    "along_columns": partial(sum_of_squares, (0,)),
    "whole": partial(sum_of_squares, (0, 1)),
}
ELEMENTWISE_JOBS = {
    f"{name}_{dtype}": partial(on_buffers, job, buffers)
    for name, job in ELEMENTWISE.items()
    for dtype, buffers in [("f32", "xyz"), ("bf16", "abc")]
}
JOBS.update(ELEMENTWISE_JOBS)


def fill_caches(job, *sizes):
    """Has the peers compile a job for each pair of sizes."""
    dtype = torch.bfloat16 if job.endswith("bf16") else torch.float32
    for rows, columns in zip(map(int, sizes[::2]), map(int, sizes[1::2])):
        buffer = torch.zeros(rows * columns, dtype=dtype, device="cuda")
        *_, peers = JOBS[job](rows, columns, **dict.fromkeys("xyzabc", buffer))
        for peer in peers.values():
            peer()


class Server:
    def __init__(self):
        torch.manual_seed(0)
        self.buffers = {}

    def versions(self):
        libraries = (cupy, triton, torch)
        return ", ".join(f"{library.__name__} {library.__version__}" for library in libraries)

    def compile_elementwise(self, *sizes):
        """Compiles the jobs side by side in other processes, which is most of this script's time."""
        alone = {**os.environ, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        commands = [[sys.executable, __file__, job, *sizes] for job in ELEMENTWISE_JOBS]
        processes = [subprocess.Popen(command, env=alone) for command in commands]
        # Meanwhile this one loads the compilers, with a size that is not timed.
        fill_caches("contiguous_f32", 8, 8)
        return [process.wait() for process in processes]

    def share(self, name, dtype, count, handle):
        dtype = getattr(torch, dtype)
        size = int(count) * dtype.itemsize
        address = cupy.cuda.runtime.ipcOpenMemHandle(bytes.fromhex(handle))
        memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, None, 0), 0)
        self.buffers[name] = torch.from_dlpack(cupy.ndarray(size, "uint8", memory)).view(dtype)
        return name

    def prepare(self, job, *sizes):
        """Fills all buffers with noise, outputs too, checks the peers and gives their names."""
        for buffer in self.buffers.values():
            buffer.normal_()
        self.output, self.expected, self.peers = JOBS[job](*map(int, sizes), **self.buffers)
        self.slow = {}
        before = self.output.clone()
        for name, peer in self.peers.items():
            self.verify(name, torch.as_tensor(peer(), device="cuda"))
            self.output.copy_(before)
        return " ".join(self.peers)

    def check(self):
        return self.verify("cuda-rt", self.output)

    def verify(self, name, result):
        if callable(self.expected):
            error = self.expected(result.double()).item()
        else:
            error = ((result.double() - self.expected).norm() / self.expected.norm()).item()
        if not error <= TOLERANCE[result.dtype]:
            sys.exit(f"the result of {name} is wrong, with a relative error of {error:.1e}")
        return f"{error:.1e}"

    def time(self, name, burst):
        """Seconds for one run, measured as on the Rust side."""
        peer, start, end = self.peers[name], torch.cuda.Event(True), torch.cuda.Event(True)
        if name in self.slow:
            return self.slow[name]
        peer()
        start.record()
        for _ in range(int(burst)):
            peer()
        end.record()
        end.synchronize()
        seconds = start.elapsed_time(end) / 1e3 / int(burst)
        if seconds > SLOW_SECONDS:
            self.slow[name] = seconds
        return seconds


def main():
    # What was tuned while other processes shared the GPU must not be kept.
    torch._inductor.config.autotune_local_cache = False
    if sys.argv[1:]:
        return fill_caches(*sys.argv[1:])
    # Whatever the libraries print goes to standard error.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = Server()
    for line in sys.stdin:
        method, *arguments = line.split()
        answer = getattr(server, method)(*arguments)
        torch.cuda.synchronize()
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    main()
