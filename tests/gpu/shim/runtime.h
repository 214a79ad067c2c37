// What runtime.cpp gives a kernel.

struct Dimensions {
  unsigned x, y, z;
};

// One lane's part in an instruction of its whole warp.
struct Operands {
  unsigned a[4], b[2], sums[4];
};

extern "C" {
// These never change for a fiber, so the compiler may keep their results.
__attribute__((const)) Dimensions shim_thread();
__attribute__((const)) Dimensions shim_block();
__attribute__((const)) Dimensions shim_block_size();
__attribute__((const)) Dimensions shim_grid_size();

void shim_barrier();
void shim_shuffle_xor(unsigned mask, void* value, int size, int distance);
void shim_mma_tf32(Operands* operands);
void shim_mma_bytes(Operands* operands);
unsigned shim_shared_address(const void* pointer);
void shim_start_copy(unsigned address, const void* source, int size);
void shim_close_copy_group();
void shim_await_copy_groups(int pending);
}
