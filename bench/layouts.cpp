#include "layouts.hpp"

namespace faltung::bench {

void Layouts::declare(cli::Command& command) {
  command.option("--layout", "LAYOUT|both", "channels_first, channels_last or both [both]",
                 [this](const std::string& value) {
                   if (value != "both") layouts_ = {detail::parse_name<Layout>("the value", value)};
                 });
}

std::vector<Case> Layouts::cases(const cli::Selection& selection,
                                 const cli::Settings& settings) const {
  std::vector<Case> all;
  for (const cli::Workload& workload : selection.load(settings.defaults)) {
    for (const Layout layout : layouts_) {
      Case& added = all.emplace_back(Case{settings, workload});
      added.settings.defaults.layout = layout;
      for (cli::Layer& layer : added.workload.layers) layer.problem.layout = layout;
    }
  }
  return all;
}

}  // namespace faltung::bench
