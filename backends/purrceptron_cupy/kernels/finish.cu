#include "common.cuh"
#include "result.cuh"

// Adds a product's splits in order, and finishes the sums.
extern "C" __global__ void finish(Result result, Index splits) {
  const Index count = result.rows * result.columns;
  FOR_EACH(at, result.row_sums ? result.split_size() : count) {
    double sum = 0;
#pragma unroll 8
    for (int split = 0; split < splits; split++) sum += result.partials[split * result.split_size() + at];
    if (at >= count) result.finish_row_sum(at - count, sum);
    else result.out[at] = result.finished(sum, result.bias_of(at % result.columns), result.companion(at));
  }
}
