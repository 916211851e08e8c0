"""Successive-cancellation list decoding of polar codes, with min-sum updates.

Arrays are flat in (bit, path) order, so that one loop covers all paths. Paths are never copied:
each node of the decoding tree yields `parents`, the index that each surviving path had when the
node was entered, and the node's ancestors read their arrays through it.
"""

import numpy as np

from pcwt.jit import jit_compile


@jit_compile
def transform_bits(bits: np.ndarray, path_count: int) -> None:
    """Apply the polar transform, which is its own inverse, in place to each path of `bits`."""
    half = path_count
    while half < len(bits):
        for start in range(0, len(bits), 2 * half):
            for index in range(np.uint64(start), np.uint64(start + half)):
                bits[index] ^= bits[index + np.uint64(half)]
        half *= 2


@jit_compile
def decode_paths(
    channel_llrs: np.ndarray, is_information: np.ndarray, path_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The transform's inputs, (length, path_count), and each path's metric (lowest is best).

    If the code has fewer than `path_count` codewords, the unused paths have infinite metrics.
    """
    length = len(channel_llrs)
    # The current node of `size` bits has its LLRs in rows `size` to `2 * size`.
    llrs = np.empty(2 * length * path_count, np.float32)
    for index in range(length):
        for path in range(path_count):
            llrs[(length + index) * path_count + path] = channel_llrs[index]
    bits = np.empty(length * path_count, np.uint8)
    metrics = np.full(path_count, np.inf, np.float32)
    metrics[0] = 0
    parents = np.empty(path_count, np.uint32)
    left_parents = np.empty((32, path_count), np.uint32)
    costs = np.empty((2, path_count), np.float32)
    decisions = np.empty(path_count, np.uint8)

    start, size, depth, next_information = 0, length, 0, 0
    while True:
        next_information = max(next_information, start)
        while next_information < length and not is_information[next_information]:
            next_information += 1
        # Descend to a node in which every input but the last is frozen: a repetition code.
        while next_information < start + size - 1:
            size //= 2
            depth += 1
            _compute_left_llrs(llrs, size * path_count)
        _compute_costs(llrs, size, metrics, costs)
        _select_paths(costs, is_information[start + size - 1], metrics, parents, decisions)
        for index in range(start, start + size):
            for path in range(path_count):
                bits[np.uint64(index * path_count + path)] = decisions[path]
        # Ascend while the node is a right child.
        while start & size:
            start -= size
            _combine_bits(bits, start, size, parents)
            for path in range(path_count):
                parents[path] = left_parents[depth, parents[path]]
            size *= 2
            depth -= 1
        if size == length:
            break
        for path in range(path_count):
            left_parents[depth, path] = parents[path]
        _compute_right_llrs(llrs, bits, start, size, parents)
        start += size
    transform_bits(bits, path_count)
    return bits.reshape(length, path_count), metrics


# The kernels below index with unsigned integers, for which Numba emits no wraparound check.


@jit_compile
def _compute_left_llrs(llrs: np.ndarray, value_count: int) -> None:
    """The check-node update, for a left child that has `value_count` LLRs over all paths."""
    step = np.uint64(value_count)
    for index in range(step, step + step):
        first, second = llrs[index + step], llrs[index + step + step]
        llrs[index] = max(min(first, second), -max(first, second))


@jit_compile
def _compute_right_llrs(
    llrs: np.ndarray, bits: np.ndarray, start: int, size: int, parents: np.ndarray
) -> None:
    """The variable-node update, given the left sibling's `size` bits from `start`."""
    path_count = np.uint64(len(parents))
    step = np.uint64(size) * path_count
    bit_offset = np.uint64(start) * path_count
    for index in range(np.uint64(size)):
        row = index * path_count
        for path in range(path_count):
            source = step + step + row + parents[path]
            sign = np.float32(1 - 2 * np.int32(bits[bit_offset + row + path]))
            llrs[step + row + path] = llrs[source + step] + sign * llrs[source]


@jit_compile
def _combine_bits(bits: np.ndarray, start: int, size: int, parents: np.ndarray) -> None:
    """Turn two siblings' codewords of `size` bits, from `start`, into their parent's."""
    path_count = np.uint64(len(parents))
    step = np.uint64(size) * path_count
    for index in range(np.uint64(start), np.uint64(start + size)):
        row = index * path_count
        # The row is permuted in place, so bit 1 holds each result until all sources are read.
        for path in range(path_count):
            bits[row + path] |= ((bits[row + parents[path]] & 1) ^ bits[row + step + path]) << 1
        for path in range(path_count):
            bits[row + path] >>= 1


@jit_compile
def _compute_costs(llrs: np.ndarray, size: int, metrics: np.ndarray, costs: np.ndarray) -> None:
    """Set `costs[bit, path]` to the path's metric if all `size` bits of the node equal `bit`."""
    path_count = np.uint64(len(metrics))
    for path in range(path_count):
        costs[0, path] = costs[1, path] = metrics[path]
    for index in range(np.uint64(size), np.uint64(2 * size)):
        for path in range(path_count):
            llr = llrs[index * path_count + path]
            costs[0, path] += max(-llr, np.float32(0))
            costs[1, path] += max(llr, np.float32(0))


@jit_compile
def _select_paths(
    costs: np.ndarray,
    is_information: bool,
    metrics: np.ndarray,
    parents: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Keep the best half of the extensions in `costs`, which is overwritten."""
    path_count = np.uint64(len(metrics))
    for path in range(path_count):
        zero_cost, one_cost = costs[0, path], costs[1, path]
        is_one = is_information & (one_cost < zero_cost)
        parents[path] = path
        decisions[path] = is_one
        metrics[path] = one_cost if is_one else zero_cost
        costs[0, path] = max(zero_cost, one_cost)
    # The best rejected extension replaces the worst path, for as long as it is better.
    while is_information:
        worst = best = np.uint64(0)
        worst_metric, best_metric = metrics[0], costs[0, 0]
        for path in range(path_count):
            if metrics[path] > worst_metric:
                worst, worst_metric = np.uint64(path), metrics[path]
            if costs[0, path] < best_metric:
                best, best_metric = np.uint64(path), costs[0, path]
        if not best_metric < worst_metric:
            break
        metrics[worst] = best_metric
        parents[worst] = best
        decisions[worst] = 1 - decisions[best]
        costs[0, best] = np.inf
