// Attention on any device, with a running softmax so that no score is stored. A work-item takes LANES
// queries, and reads the keys KEYS at a time. Defines: KEY_DEPTH; VALUE_DEPTH.
#include "attention.clh"
#include "walk.clh"

#define KEYS 8
// A GPU keeps the rows in registers. A CPU's do not fit, and it would only take longer to build.
#if LANES == 1 && KEY_DEPTH + VALUE_DEPTH <= 128
#define OVER_DEPTH UNROLL
#else
#define OVER_DEPTH ROLLED
#endif

KERNEL attention(ATTENTION_PARAMS, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int keys = K.size[3];
  Vector query[KEY_DEPTH], acc[VALUE_DEPTH], largest = -INFINITY, total = 0;
  OVER_DEPTH for (int i = 0; i < KEY_DEPTH; ++i) query[i] = LOAD(Q, entry(at, at.on[3], i)) * scale;
  OVER_DEPTH for (int i = 0; i < VALUE_DEPTH; ++i) acc[i] = 0;
  ROLLED for (int first = 0; first < keys; first += KEYS) {
    Vector scores[KEYS], new_largest = largest;
    int rows[KEYS];
    UNROLL for (int key = 0; key < KEYS; ++key) scores[key] = 0, rows[key] = min(first + key, keys - 1);
    OVER_DEPTH for (int i = 0; i < KEY_DEPTH; ++i) {
      UNROLL for (int key = 0; key < KEYS; ++key) {
        scores[key] = fma(query[i], (Vector)SCALAR_AT(K, ADDRESS(K, entry(at, rows[key], i))), scores[key]);
      }
    }
    UNROLL for (int key = 0; key < KEYS; ++key) {
      scores[key] += bias_of(at, rows[key], ATTENTION_ARGUMENTS);
      if (first + key >= keys) scores[key] = -INFINITY;
      new_largest = fmax(new_largest, scores[key]);
    }
    // While every key so far is masked, there is nothing to subtract.
    const Vector shift = new_largest == (Vector)-INFINITY ? ZERO : new_largest, fading = exp(largest - shift);
    largest = new_largest;
    total *= fading;
    UNROLL for (int key = 0; key < KEYS; ++key) total += scores[key] = exp(scores[key] - shift);
    OVER_DEPTH for (int i = 0; i < VALUE_DEPTH; ++i) {
      Vector sum = acc[i] * fading;
      UNROLL for (int key = 0; key < KEYS; ++key) {
        sum = fma(scores[key], (Vector)SCALAR_AT(V, ADDRESS(V, entry(at, rows[key], i))), sum);
      }
      acc[i] = sum;
    }
  }
  OVER_DEPTH for (int i = 0; i < VALUE_DEPTH; ++i)
      FINISH(entry(at, at.on[3], i), normalised(acc[i], total, keys));
}
