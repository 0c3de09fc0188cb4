#include "bars.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "faltung/error.hpp"
#include "runtime/machine.hpp"

namespace faltung::bench {

Bars::Bars(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw InvalidArgument("cannot read the bars in " + path);
  const nlohmann::json data = nlohmann::json::parse(file);
  layer = data.at("layer").at("ratio");
  layer_from_ms = data.at("layer").at("from_ms");
  planning = data.at("planning");
  scaling = data.at("scaling");
  for (const nlohmann::json& entry : data.at("sums")) {
    Rule& rule = rules_.emplace_back();
    entry.at("when").get_to(rule.when);
    entry.at("bars").get_to(rule.bars);
  }
}

std::vector<Bar> Bars::for_sum(const std::string& workload, const cli::Settings& settings,
                               const cli::Selection& selection) const {
  using detail::name_of;
  struct Setting {
    std::string key;
    std::string_view value;
    std::string_view usual;
  };
  const std::string batch = std::to_string(selection.batch);
  const std::string dtype = settings.types();
  const Problem& problem = settings.defaults;
  const std::array actual{
      Setting{"pass", name_of(problem.pass), "forward"},
      Setting{"dtype", dtype, "f32"},
      Setting{"layout", name_of(problem.layout), name_of(problem.layout)},
      Setting{"algorithm", name_of(settings.options.algorithm), "auto"},
      Setting{"math", name_of(settings.options.math), "fast"},
      Setting{"isa", name_of(settings.isa()), name_of(detail::machine().target.isa)},
      Setting{"batch", batch, "0"},
      Setting{"filter", selection.filter, ""}};

  std::vector<Bar> found;
  for (const Rule& rule : rules_) {
    const bool applies = std::ranges::all_of(actual, [&](const Setting& setting) {
      const auto wanted = rule.when.find(setting.key);
      return setting.value == (wanted == rule.when.end() ? setting.usual : wanted->second);
    });
    if (!applies || !rule.bars.contains(workload)) continue;
    const std::string suffix = rule.when.contains("isa") ? " on " + rule.when.at("isa") : "";
    found.push_back({"ratio of sums" + suffix, rule.bars.at(workload)});
  }
  return found;
}

}  // namespace faltung::bench
