/* What an inference engine does: it lends its threads (here OpenMP's) and all memory, so that a run
 * starts no thread and allocates nothing. */
#define _POSIX_C_SOURCE 200112L
#include <faltung/faltung.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 56, CHANNELS = 32, CELLS = SIDE * SIDE * CHANNELS, TAPS = CHANNELS * CHANNELS * 9 };

static void run_on_openmp(void* pool, int64_t count, faltung_task task, void* context) {
#pragma omp parallel for num_threads(*(const int*)pool)
  for (int64_t i = 0; i < count; ++i) task(context, i, omp_get_thread_num());
}

static void check(faltung_status status) {
  if (status == FALTUNG_OK) return;
  fprintf(stderr, "%s\n", faltung_last_error());
  exit(EXIT_FAILURE);
}

static void* allocate(size_t bytes) {
  void* memory = NULL;
  if (posix_memalign(&memory, FALTUNG_ALIGNMENT, bytes) == 0) return memory;
  fprintf(stderr, "cannot allocate %zu bytes\n", bytes);
  exit(EXIT_FAILURE);
}

int main(void) {
  static float input[CELLS], taps[TAPS], output[CELLS];
  for (int i = 0; i < CELLS; ++i) input[i] = 1;
  for (int i = 0; i < TAPS; ++i) taps[i] = 0.5f;
  const faltung_view x = {.data = input, .shape = {4, {1, SIDE, SIDE, CHANNELS}}};
  const faltung_view w = {.data = taps, .shape = {4, {CHANNELS, CHANNELS, 3, 3}}};
  const faltung_view y = {.data = output, .shape = x.shape};

  const faltung_geometry geometry = {
      .size = sizeof geometry, .padding_rule = FALTUNG_RULE_SAME, .layout = FALTUNG_CHANNELS_LAST};
  faltung_problem problem = {.size = sizeof problem};
  check(faltung_problem_conv(&x.shape, &w.shape, &geometry, &problem));
  problem.activation.kind = FALTUNG_RELU;

  int threads = omp_get_max_threads();
  const faltung_options options = {.size = sizeof options,
                                   .executor = {run_on_openmp, threads, &threads}};
  faltung_plan* plan = NULL;
  faltung_plan_info info = {.size = sizeof info};
  check(faltung_plan_create(&problem, &options, &plan));
  check(faltung_plan_get_info(plan, &info));

  faltung_weights* weights = NULL;
  void* packed = allocate(info.packed_bytes);
  check(faltung_weights_borrow(&w, NULL, &weights));
  check(faltung_plan_prepare(plan, weights, packed, info.packed_bytes, NULL));

  const faltung_run_extras extras = {.size = sizeof extras,
                                     .workspace = allocate(info.workspace_bytes),
                                     .workspace_bytes = info.workspace_bytes};
  check(faltung_plan_run(plan, &x, weights, &y, &extras));
  printf("corner %.0f, middle %.0f\n", output[0], output[(CELLS + SIDE * CHANNELS) / 2]);

  faltung_weights_destroy(weights);
  faltung_plan_destroy(plan);
  free(extras.workspace);
  free(packed);
  return EXIT_SUCCESS;
}
