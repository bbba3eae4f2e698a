// The command line, timing and JSON of the `workload` binary, for a C++ tool.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>

#include "branching.hpp"

namespace harness {

using Vector = std::vector<double>;

// The exit status of a tool that lacks a mode for a workload.
constexpr int NOT_OFFERED = 3;

struct Options {
  std::string name, mode = "tape";
  size_t n, steps, repeat = 3;
};

inline Options parse(int argc, char** argv) {
  if (argc < 4 || argc % 2) throw std::invalid_argument("usage: NAME N STEPS [--mode MODE] [--repeat K]");
  Options options;
  options.name = argv[1];
  options.n = std::stoul(argv[2]);
  options.steps = std::stoul(argv[3]);
  for (int k = 4; k < argc; k += 2) {
    const std::string flag = argv[k];
    if (flag == "--mode") options.mode = argv[k + 1];
    else if (flag == "--repeat") options.repeat = std::stoul(argv[k + 1]);
    else throw std::invalid_argument("unknown option " + flag);
  }
  if (options.repeat == 0) throw std::invalid_argument("--repeat must be at least 1");
  if (options.name == "euler" && options.n % 8) throw std::invalid_argument("euler needs a multiple of 8");
  return options;
}

inline double peak_mb() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;)
    if (double kb; word == "VmHWM:" && status >> kb) return kb / 1024.0;
  throw std::runtime_error("/proc/self/status gives no VmHWM");
}

// The inputs of an evaluation that `left` more will follow, as `moved` in ../src/timing.rs gives them.
inline Vector moved(Vector x, size_t left) {
  for (size_t k = 0; left > 0 && k < x.size(); ++k) x[k] *= 1.0 + 1e-3 * std::cos(k + left * std::sqrt(k + 2.0));
  return x;
}

// Times `gradient(x, g)`, which fills g and returns the value, and prints the report.
template <class F> void measure(const Options& options, const Vector& inputs, F gradient) {
  Vector g(inputs.size());
  double value = 0.0, best = std::numeric_limits<double>::infinity();
  const auto once = [&](size_t left) {
    const Vector x = moved(inputs, left);
    const auto start = std::chrono::steady_clock::now();
    value = gradient(x, g);
    asm volatile("" : "+m"(value) : : "memory");  // every repeat must really run
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };
  const double first = once(options.repeat);
  double total = first;
  for (size_t left = options.repeat; left-- > 0;) {
    const double ms = once(left);
    best = std::min(best, ms);
    total += ms;
  }

  std::printf("{\"value\":%.17g,", value);
  if (options.mode != "plain") {
    double squares = 0.0, dot = 0.0;
    for (size_t k = 0; k < g.size(); ++k) {
      squares += g[k] * g[k];
      dot += g[k] * std::cos(double(k));
    }
    std::printf("\"grad_norm\":%.17g,\"grad_dot\":%.17g,", std::sqrt(squares), dot);
  }
  std::printf("\"first_ms\":%.3f,\"best_ms\":%.3f,\"mean_ms\":%.3f,\"peak_mb\":%.1f}\n", first, best,
              total / double(options.repeat + 1), peak_mb());
}

// A whole `main`. `tool(options, workload)` calls `measure`, or returns false for a mode it lacks.
template <class Tool> int run(int argc, char** argv, Tool tool) {
  try {
    const Options o = parse(argc, argv);
    bool offered = true;
    const auto with = [&](const auto& workload) {
      if (o.mode == "plain")
        measure(o, workload.inputs(), [&](const Vector& x, Vector&) { return workload.objective(x); });
      else
        offered = tool(o, workload);
    };
    if (o.name == "burgers") with(workloads::Burgers{o.n, o.steps});
    else if (o.name == "euler") with(workloads::Euler{o.n, o.steps});
    else if (o.name == "nbody") with(workloads::Nbody{o.n, o.steps});
    else if (o.name == "cg") with(workloads::Cg{o.n, o.steps});
    else if (o.name == "shock") with(workloads::Shock{o.n, o.steps});
    else if (o.name == "react") with(workloads::React{o.n, o.steps});
    else throw std::invalid_argument("unknown workload " + o.name);
    if (!offered) std::fprintf(stderr, "%s: this tool has no mode %s for %s\n", argv[0], o.mode.c_str(), argv[1]);
    return offered ? 0 : NOT_OFFERED;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 2;
  }
}

}  // namespace harness
