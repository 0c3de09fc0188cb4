/* Finds the steps in a signal: the shortest use of the C interface. */
#include <faltung/faltung.h>
#include <stdio.h>

int main(void) {
  float signal[8] = {0, 0, 3, 3, 3, 1, 1, 1}, taps[2] = {-1, 1}, steps[7];
  const faltung_view x = {.data = signal, .type = FALTUNG_F32, .shape = {3, {1, 1, 8}}};
  const faltung_view w = {.data = taps, .type = FALTUNG_F32, .shape = {3, {1, 1, 2}}};
  const faltung_view y = {.data = steps, .type = FALTUNG_F32, .shape = {3, {1, 1, 7}}};

  faltung_problem problem = {.size = sizeof problem};
  faltung_plan* plan = NULL;
  faltung_weights* weights = NULL;
  const int failed = faltung_problem_conv(&x.shape, &w.shape, NULL, &problem) ||
                     faltung_plan_create(&problem, NULL, &plan) ||
                     faltung_weights_create(&w, NULL, &weights) ||
                     faltung_plan_run(plan, &x, weights, &y, NULL);
  if (failed) {
    fprintf(stderr, "%s\n", faltung_last_error());
  } else {
    for (int i = 0; i < 7; ++i) printf("%g%c", steps[i], i < 6 ? ' ' : '\n');
  }
  faltung_weights_destroy(weights);
  faltung_plan_destroy(plan);
  return failed;
}
