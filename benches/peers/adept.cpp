// The workloads on Adept 2. One stack serves every repeat, so its buffers stay warm.
#define ADEPT_STACK_THREAD_UNSAFE  // Adept's fastest setting: a global stack, not a thread-local one
#include <adept.h>

inline double plain_value(const adept::adouble& x) { return x.value(); }

#include "harness.hpp"

int main(int argc, char** argv) {
  return harness::run(argc, argv, [](const harness::Options& options, const auto& workload) {
    if (options.mode != "tape") return false;
    adept::Stack stack;
    const harness::Vector inputs = workload.inputs();
    std::vector<adept::adouble> active(inputs.size());
    harness::measure(options, inputs, [&](const harness::Vector& x, harness::Vector& g) {
      adept::set_values(active.data(), x.size(), x.data());
      stack.new_recording();
      adept::adouble objective = workload.objective(active);
      objective.set_gradient(1.0);
      stack.compute_adjoint();
      adept::get_gradients(active.data(), g.size(), g.data());
      return objective.value();
    });
    return true;
  });
}
