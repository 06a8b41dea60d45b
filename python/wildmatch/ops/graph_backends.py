"""One face for the graph kernels of every back end, and a caller's matrix in their form."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wildmatch.errors import InputError
from wildmatch.ops import arrays, cuda
from wildmatch.ops.arrays import as_array, matrix_like
from wildmatch.ops.hardware import Backend, graph_module

MAX_NODES = 2**31 - 2


class Rows(NamedTuple):
    """Compressed rows, whose columns ascend."""

    starts: np.ndarray  # int64
    columns: np.ndarray  # int32
    values: np.ndarray

    def to_csr(self) -> sparse.csr_array:
        return matrix_like(None, *self)

    @staticmethod
    def of(matrix: sparse.csr_array, dtype: Any = np.float32) -> "Rows":
        with np.errstate(over="ignore"):
            return Rows(
                np.ascontiguousarray(matrix.indptr, np.int64),
                np.ascontiguousarray(matrix.indices, np.int32),
                np.ascontiguousarray(matrix.data, dtype),
            )


def square(matrix: Any, name: str) -> Any:
    matrix = matrix if sparse.issparse(matrix) else as_array(matrix, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be a square matrix, not of shape {matrix.shape}.")
    if matrix.shape[0] > MAX_NODES:
        raise InputError(f"{name} is over the limit of {MAX_NODES:,} rows.")
    if matrix.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {matrix.dtype}.")
    return matrix


def checked_rows(matrix: Any, name: str, dtype: Any = np.float32) -> Rows:
    """Entries that are stored twice are added, as SciPy does."""
    matrix = square(matrix, name)
    if sparse.issparse(matrix):
        matrix = _with_sound_indices(matrix, name).tocsr()
    else:
        matrix = sparse.csr_array(matrix.astype(dtype, copy=False))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows = Rows.of(matrix, dtype)
    if not np.isfinite(rows.values).all():
        raise not_finite(name)
    return rows


def not_finite(name: str) -> InputError:
    return InputError(f"{name} must be finite, but there is a NaN or an infinity.")


def _with_sound_indices(matrix: Any, name: str) -> Any:
    """A new view of the same arrays. SciPy's own conversions follow indices unchecked."""
    try:
        if matrix.format == "coo":
            return sparse.coo_array((matrix.data, matrix.coords), matrix.shape)
        if hasattr(matrix, "indptr"):
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
            matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{name} has broken indices: {error}.") from None
    return matrix


class Kernels:
    def __init__(self, backend: Backend, given: Any, name: str) -> None:
        self._backend, self._given, self._name = backend, given, name

    def call(self, operation: str, matrix: Any, *settings: Any) -> Any:
        module = graph_module(self._backend)
        return getattr(module, operation)(matrix, *settings, self._backend.threads)

    def rows_on_host(self, dtype: Any = np.float32) -> Rows:
        return checked_rows(arrays.on_host(self._given), self._name, dtype)

    def rows(self, dtype: Any = np.float32, may_be_negative: bool = True) -> Any:
        rows = self.rows_on_host(dtype)
        if not may_be_negative and rows.values.min(initial=0) < 0:
            raise InputError(
                f"{self._name} has a negative entry, but an edge's weight must be positive. "
                "Set those entries to 0, or rescale them all."
            )
        return rows

    def dense(self, dtype: Any) -> Any:
        return np.ascontiguousarray(square(arrays.on_host(self._given), self._name), dtype)

    def is_finite(self, result: Any) -> bool:
        return bool(np.isfinite(result[2]).all())

    def array(self, result: Any) -> Any:
        return arrays.like(self._given, result)

    def matrix(self, result: Any) -> Any:
        return arrays.matrix_like(self._given, *result)


class CudaKernels(Kernels):
    """A matrix on the GPU is used where it lies. Only one that is at fault comes to the host."""

    def __init__(self, backend: Backend, given: Any, name: str) -> None:
        super().__init__(backend, given, name)
        self._gpu = cuda.Gpu(cuda.place_of(given))
        self._is_here = (
            self._gpu.holds(given)
            and given.ndim == 2
            and given.shape[0] == given.shape[1] <= MAX_NODES
            and "complex" not in arrays.dtype_name(given)
        )

    def call(self, operation: str, matrix: Any, *settings: Any) -> Any:
        matrix = self._sent(matrix) if isinstance(matrix, Rows) else matrix
        return getattr(cuda.extension(), operation)(matrix, *settings, self._gpu.place)

    def rows(self, dtype: Any = np.float32, may_be_negative: bool = True) -> Any:
        if self._is_here and (parts := arrays.compressed_rows(self._given)):
            starts, columns, values = parts
            fits = len(starts) == self._given.shape[0] + 1 and len(columns) == len(values)
            if fits and len(columns) and all(0 <= c <= MAX_NODES for c in arrays.extremes(columns)):
                rows = tuple(map(self._gpu.array, parts, (np.int64, np.int32, dtype)))
                if self.call("is_sound", rows, may_be_negative):
                    return rows
        return self._sent(super().rows(dtype, may_be_negative))

    def _sent(self, rows: Rows) -> tuple[Any, ...]:
        return tuple(self._gpu.array(part, part.dtype) for part in rows)

    def dense(self, dtype: Any) -> Any:
        return self._gpu.array(self._given if self._is_here else super().dense(dtype), dtype)

    def is_finite(self, result: Any) -> bool:
        return self.call("is_sound", tuple(result), True)

    def array(self, result: Any) -> Any:
        return super().array(self._gpu.for_caller(result, self._given))

    def matrix(self, result: Any) -> Any:
        return super().matrix([self._gpu.for_caller(part, self._given) for part in result])
