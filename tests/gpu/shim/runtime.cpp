// Runs a grid one block at a time, each thread as a fiber that gives way at barriers and warp instructions.
//
// Kernels are compiled for the thread sanitizer but not linked to it: the hooks at the end of this file take
// its place, and so see every load and store.

#include "runtime.h"

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>
#include <vector>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

struct Range {
  const char *start, *stop;

  bool holds(const void* address, size_t size) const {
    return address >= start && (const char*)address + size <= stop;
  }
};

struct Launch {
  void (*kernel)(char* const*);
  char* const* arguments;
  Dimensions grid;
  unsigned threads;
  Range shared;
  const Range* buffers;
  int buffer_count;
  int capability;
};

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK = 32 * 1024 + 320, MOST_SHARED = 48 * 1024;
constexpr int SEVERAL = -1;
constexpr unsigned long IN_FLIGHT = -1;

struct Copy {
  char* target;
  const char* source;
  int group;
};

struct Fiber {
  jmp_buf start, paused;
  bool started;
  void* operands;
  std::deque<Copy> copies;
  int groups;
};

// Who last used four bytes of shared memory, and between which two barriers.
struct Cell {
  unsigned long written, read;
  int writer, reader;
};

Launch launch;
Dimensions block;
Fiber fibers[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK];
Cell cells[MOST_SHARED / 4 + 16];
std::deque<int> ready;
jmp_buf host;
char fault[256];
int thread, finished, at_barrier, at_instruction[MOST_THREADS / WARP];
unsigned long phase, first_phase;  // counts barriers

[[noreturn]] void fail(const char* what) {
  snprintf(fault, sizeof fault, "%s, in thread %d of block (%u, %u, %u)",
           what, thread, block.x, block.y, block.z);
  _longjmp(host, 1);
}

// Threads

[[noreturn]] void run_next() {
  if (finished == int(launch.threads)) _longjmp(host, 1);
  if (ready.empty()) fail("a barrier or a warp's instruction that not all threads reach");
  thread = ready.front();
  ready.pop_front();
  Fiber& fiber = fibers[thread];
  const bool started = fiber.started;
  fiber.started = true;
  _longjmp(started ? fiber.paused : fiber.start, 1);
}

void give_way() {
  if (!_setjmp(fibers[thread].paused)) run_next();
}

void fiber_main() {
  if (!_setjmp(fibers[thread].start)) _longjmp(host, 1);
  launch.kernel(launch.arguments);
  finished++;
  run_next();
}

// makecontext gives each fiber its stack once. After that _longjmp switches, which needs no system call.
void make_fibers() {
  for (thread = 0; thread < MOST_THREADS; thread++) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, STACK};
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(host)) setcontext(&context);
  }
}

void run_block() {
  finished = at_barrier = 0;
  first_phase = ++phase;
  memset(at_instruction, 0, sizeof at_instruction);
  ready.clear();
  for (unsigned i = 0; i < launch.threads; i++) {
    fibers[i].started = fibers[i].groups = 0;
    fibers[i].copies.clear();
    ready.push_back(i);
  }
  if (!_setjmp(host)) run_next();
}

// The last lane to arrive carries out the instruction for all.
template <class T, class Instruction>
void with_warp(T* operands, Instruction instruction) {
  const int first = thread / WARP * WARP;
  fibers[thread].operands = operands;
  if (++at_instruction[thread / WARP] < WARP) return give_way();
  at_instruction[thread / WARP] = 0;
  T* lanes[WARP];
  for (int lane = 0; lane < WARP; lane++) {
    lanes[lane] = (T*)fibers[first + lane].operands;
    if (first + lane != thread) ready.push_front(first + lane);
  }
  instruction(lanes);
}

// Tensor cores

void need_capability_8() {
  if (launch.capability < 8) fail("an instruction that this card lacks");
}

struct Tf32 {
  using Value = double;
  static constexpr int PACKED = 1;

  static float as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
  static double a(unsigned word, int) { return as_float(word & 0xffffe000); }
  static double b(unsigned word, int) { return a(word, 0); }
  static unsigned add(unsigned bits, double products) {
    const double exact = as_float(bits) + products;
    const float nearest = exact;
    return __builtin_bit_cast(unsigned, nearest) - (std::fabs(nearest) > std::fabs(exact));  // toward zero
  }
};

struct Bytes {
  using Value = int;
  static constexpr int PACKED = 4;

  static int a(unsigned word, int i) { return (signed char)(word >> 8 * i); }
  static int b(unsigned word, int i) { return (unsigned char)(word >> 8 * i); }
  static unsigned add(unsigned bits, int products) { return bits + products; }
};

template <class Kind>
void mma(Operands* const* lanes) {
  constexpr int DEPTH = 8 * Kind::PACKED;
  typename Kind::Value a[16][DEPTH], b[DEPTH][8], products[16][8] = {};
  for (int lane = 0; lane < WARP; lane++)
    for (int half = 0; half < 2; half++)
      for (int i = 0; i < Kind::PACKED; i++) {
        const int group = lane / 4, k = (lane % 4 + 4 * half) * Kind::PACKED + i;
        a[group][k] = Kind::a(lanes[lane]->a[2 * half], i);
        a[group + 8][k] = Kind::a(lanes[lane]->a[2 * half + 1], i);
        b[k][group] = Kind::b(lanes[lane]->b[half], i);
      }
  for (int row = 0; row < 16; row++)
    for (int k = 0; k < DEPTH; k++)
      for (int column = 0; column < 8; column++) products[row][column] += a[row][k] * b[k][column];
  for (int lane = 0; lane < WARP; lane++)
    for (int i = 0; i < 4; i++)
      lanes[lane]->sums[i] =
          Kind::add(lanes[lane]->sums[i], products[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]);
}

// Memory

Cell* cell_at(const void* address) { return cells + ((const char*)address - launch.shared.start) / 4; }

void use_shared(const void* address, size_t size, bool writes) {
  for (Cell* cell = cell_at(address); cell <= cell_at((const char*)address + size - 1); cell++) {
    if (cell->written == IN_FLIGHT) fail("a use of shared memory before its copy has arrived");
    if ((cell->written == phase && cell->writer != thread) ||
        (writes && cell->read == phase && cell->reader != thread))
      fail("a race on shared memory: a barrier is missing");
    if (writes) {
      cell->written = phase, cell->writer = thread;
    } else {
      if (cell->written < first_phase) fail("a read of shared memory that nothing has written");
      cell->reader = cell->read == phase && cell->reader != thread ? SEVERAL : thread;
      cell->read = phase;
    }
  }
}

void use_global(const void* address, size_t size) {
  for (int i = 0; i < launch.buffer_count; i++)
    if (launch.buffers[i].holds(address, size)) return;
  fail("an access out of bounds");
}

inline void use(const void* address, size_t size, bool writes) {
  if (size_t((const char*)address - stacks[thread]) < STACK) return;
  if (launch.shared.holds(address, size)) use_shared(address, size, writes);
  else use_global(address, size);
}

}  // namespace

extern "C" {

// Returns what went wrong, or nothing.
const char* shim_launch(const Launch* given) {
  static const bool made = (make_fibers(), true);
  launch = *given;
  fault[0] = 0;
#ifdef __SSE__
  const unsigned control = _mm_getcsr();
  _mm_setcsr(control | 0x8040);  // CuPy compiles with denormal floats flushed to zero
#endif
  // CUDA promises no order of blocks, so take the one that a kernel's author is least likely to assume.
  for (block.z = launch.grid.z; block.z-- && !fault[0];)
    for (block.y = launch.grid.y; block.y-- && !fault[0];)
      for (block.x = launch.grid.x; block.x-- && !fault[0];) run_block();
#ifdef __SSE__
  _mm_setcsr(control);
#endif
  if (fault[0]) memset(cells, 0, sizeof cells);
  return fault;
}

Dimensions shim_thread() { return {unsigned(thread), 0, 0}; }
Dimensions shim_block() { return block; }
Dimensions shim_block_size() { return {launch.threads, 1, 1}; }
Dimensions shim_grid_size() { return launch.grid; }

void shim_barrier() {
  if (++at_barrier < int(launch.threads)) return give_way();
  at_barrier = 0;
  phase++;
  for (int other = 0; other < int(launch.threads); other++)
    if (other != thread) ready.push_back(other);
}

void shim_shuffle_xor(unsigned mask, void* value, int size, int distance) {
  if (mask != 0xffffffff) fail("a shuffle among part of a warp");
  with_warp(value, [=](void* const* lanes) {
    char before[WARP][8];
    for (int lane = 0; lane < WARP; lane++) memcpy(before[lane], lanes[lane], size);
    for (int lane = 0; lane < WARP; lane++) memcpy(lanes[lane], before[lane ^ distance], size);
  });
}

void shim_mma_tf32(Operands* operands) { need_capability_8(), with_warp(operands, mma<Tf32>); }
void shim_mma_bytes(Operands* operands) { need_capability_8(), with_warp(operands, mma<Bytes>); }

unsigned shim_shared_address(const void* pointer) { return (const char*)pointer - launch.shared.start; }

// A copy arrives as late as it may: when its thread waits for it.
void shim_start_copy(unsigned address, const void* source, int size) {
  need_capability_8();
  char* const target = (char*)launch.shared.start + address;
  if (size != 16 || (size_t(target) | size_t(source)) % 16) fail("a misaligned copy");
  if (!launch.shared.holds(target, size)) fail("a copy to outside shared memory");
  use_global(source, size);
  use_shared(target, size, true);
  for (int i = 0; i < 4; i++) cell_at(target)[i].written = IN_FLIGHT;
  fibers[thread].copies.push_back({target, (const char*)source, fibers[thread].groups});
}

void shim_close_copy_group() { fibers[thread].groups++; }

void shim_await_copy_groups(int pending) {
  auto& copies = fibers[thread].copies;
  for (; !copies.empty() && copies.front().group < fibers[thread].groups - pending; copies.pop_front()) {
    const Copy& copy = copies.front();
    memcpy(copy.target, copy.source, 16);
    for (int i = 0; i < 4; i++) cell_at(copy.target)[i].written = phase;
  }
}

#define HOOKS(size)                                                   \
  void __tsan_read##size(void* address) { use(address, size, false); } \
  void __tsan_write##size(void* address) { use(address, size, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void* address, size_t size) { use(address, size, false); }
void __tsan_write_range(void* address, size_t size) { use(address, size, true); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1_abort(void*, void*) { fail("a misaligned access"); }
}
