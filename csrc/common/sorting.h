// Searching and sorting for shared logic. A GPU has no standard library, and sorts by a heap.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/shared.h"

namespace wildmatch {

// The place of `wanted` among ascending numbers, or -1.
WILDMATCH_SHARED inline int64_t place_of(int32_t wanted, const int32_t* numbers, int64_t count) {
  int64_t low = 0;
  for (; count > 1; count -= count / 2) low += numbers[low + count / 2] <= wanted ? count / 2 : 0;
  return count > 0 && numbers[low] == wanted ? low : -1;
}

#if defined(WILDMATCH_FOR_GPU)

// Puts `item` into a heap whose top comes last in the order, from the hole `at` down.
template <typename T, typename Before>
WILDMATCH_SHARED void sift(T* heap, int64_t count, int64_t at, T item, Before before) {
  for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
    if (child + 1 < count && before(heap[child], heap[child + 1])) ++child;
    if (!before(item, heap[child])) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
}

template <typename T, typename Before>
WILDMATCH_SHARED void make_heap_of(T* items, int64_t count, Before before) {
  for (int64_t at = count / 2 - 1; at >= 0; --at) sift(items, count, at, items[at], before);
}

template <typename T, typename Before>
WILDMATCH_SHARED void move_top_to_end(T* heap, int64_t count, Before before) {
  const T top = heap[0];
  sift(heap, count - 1, 0, heap[count - 1], before);
  heap[count - 1] = top;
}

template <typename T, typename Before>
WILDMATCH_SHARED void sort_items(T* items, int64_t count, Before before) {
  make_heap_of(items, count, before);
  for (; count > 1; --count) move_top_to_end(items, count, before);
}

template <typename T, typename Before>
WILDMATCH_SHARED void select_first(T* items, int64_t count, int64_t kept, Before before) {
  make_heap_of(items, kept, before);
  for (int64_t i = kept; i < count; ++i) {
    if (before(items[i], items[0])) sift(items, kept, 0, items[i], before);
  }
  move_top_to_end(items, kept, before);
}

#else

template <typename T, typename Before>
void sort_items(T* items, int64_t count, Before before) {
  std::sort(items, items + count, before);
}

// Brings the first `kept` of the order to the front, with the last of them last.
template <typename T, typename Before>
void select_first(T* items, int64_t count, int64_t kept, Before before) {
  std::nth_element(items, items + kept - 1, items + count, before);
}

#endif

}  // namespace wildmatch
