"""The peers' side of `cargo bench --bench peers -- kernels`, which starts this script.

Each line of input calls a method of `Server`, and gets one line in answer. A job gives the tensor
that cuda-rt writes, what belongs there, and the peers, which each return their result.
"""

import os
import sys

import cupy
import torch
import triton
import triton.language as tl

EPSILON = 1e-6
# The largest norm of the error, relative to that of a float64 result.
TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 3e-3}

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


@triton.autotune(VECTOR_SHAPES, key=["n"], reset_to_zero=["total"])
@triton.jit
def sum_kernel(x, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, at < n, 0.0)), sem="relaxed")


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


def total(n, x, y, **_):
    y = y[:1]
    return y, x.double().sum(), {
        "CuPy": cupy.asarray(x).sum,
        "Triton": lambda: through_triton(sum_kernel, blocks_for(n), y, x, y.zero_(), n),
        "torch.compile": compiled(lambda x: x.sum(), x),
    }


def prefix_sum(n, x, y, **_):
    return y, x.double().cumsum(0), {"torch.cumsum": lambda: torch.cumsum(x, 0, out=y)}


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


def matmul(m, n, k, a, b, c, **_):
    a, b, c = matrix(a, m, k), matrix(b, k, n), matrix(c, m, n)
    return c, a.double() @ b.double(), {"cuBLAS": lambda: torch.mm(a, b, out=c)}


JOBS = {job.__name__: job for job in (saxpy, prefix_sum, transpose, softmax, rms_norm, matmul)}
JOBS["sum"] = total


class Server:
    def __init__(self):
        torch.manual_seed(0)
        self.buffers = {}

    def versions(self):
        libraries = (cupy, triton, torch)
        return ", ".join(f"{library.__name__} {library.__version__}" for library in libraries)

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
        before = self.output.clone()
        for name, peer in self.peers.items():
            self.verify(name, torch.as_tensor(peer(), device="cuda"))
            self.output.copy_(before)
        return " ".join(self.peers)

    def check(self):
        return self.verify("cuda-rt", self.output)

    def verify(self, name, result):
        error = ((result.double() - self.expected).norm() / self.expected.norm()).item()
        if not error <= TOLERANCE[result.dtype]:
            sys.exit(f"the result of {name} is wrong, with a relative error of {error:.1e}")
        return f"{error:.1e}"

    def time(self, name, burst):
        """Seconds for one run, measured as on the Rust side."""
        peer, start, end = self.peers[name], torch.cuda.Event(True), torch.cuda.Event(True)
        peer()
        start.record()
        for _ in range(int(burst)):
            peer()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / int(burst)


def main():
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
