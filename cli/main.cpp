#include "commands/commands.hpp"

int main(int argc, char** argv) {
  using namespace faltung::cli;
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.empty()) words = {"bench", "resnet18"};
  return run_program("faltung", "Runs, checks and times convolutions. Alone, it is: bench resnet18",
                     words, [](Command program) {
                       add_run(program);
                       add_bench(program);
                       add_check(program);
                       add_explain(program);
                       add_info(program);
                     });
}
