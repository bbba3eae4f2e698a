// The workloads on ADOL-C. Mode `tape` records each time; mode `compiled` records once and replays.
#include <adolc/adolc.h>

inline double plain_value(const adouble& x) { return x.getValue(); }

#include "harness.hpp"

constexpr short TAPE = 1;
// Entries in each buffer: enough to keep the benchmark sizes off the disk. Untouched pages cost nothing.
constexpr unsigned OPS = 500'000'000, LOCATIONS = 1'500'000'000, CONSTANTS = 200'000'000, TAYLORS = 500'000'000;

template <class Workload> double record(const Workload& workload, const harness::Vector& x) {
  double value;
  trace_on(TAPE, 1, OPS, LOCATIONS, CONSTANTS, TAYLORS);
  {
    std::vector<adouble> active(x.size());
    for (size_t k = 0; k < x.size(); ++k) active[k] <<= x[k];
    adouble objective = workload.objective(active);
    objective >>= value;
  }
  trace_off();
  return value;
}

int main(int argc, char** argv) {
  return harness::run(argc, argv, [](const harness::Options& options, const auto& workload) {
    if (options.mode != "tape" && options.mode != "compiled") return false;
    // A replay would follow the branches of other inputs.
    if (options.mode == "compiled" && (options.name == "shock" || options.name == "react")) return false;
    bool replay = false;
    harness::measure(options, workload.inputs(), [&](const harness::Vector& x, harness::Vector& g) {
      double value, seed = 1.0;
      if (replay) zos_forward(TAPE, 1, x.size(), 1, x.data(), &value);
      else value = record(workload, x);
      replay = options.mode == "compiled";
      fos_reverse(TAPE, 1, x.size(), &seed, g.data());
      return value;
    });
    return true;
  });
}
