// The two workloads that branch on their data, statement for statement as in ../src/workloads, on one rank.
// The tool defines `double plain_value(const ITS_TYPE&)` before it includes this.
#pragma once

#include <array>
#include <stdexcept>

#include "workloads.hpp"

inline double plain_value(double x) { return x; }

namespace workloads {

using std::exp;
using std::pow;

inline double weight(size_t p, size_t n) { return 1.0 + 0.5 * std::sin(angle(p % n, n) + 2.0 * angle(p / n, n) + 0.4); }

struct Shock {
  template <class T> using Cell = std::array<T, 4>;
  size_t n, steps;

  template <class T> static void conserve(const Cell<T>& w, Cell<T>& q) {
    q[0] = w[0];
    q[1] = w[0] * w[1];
    q[2] = w[0] * w[2];
    q[3] = w[3] / 0.4 + w[0] * (w[1] * w[1] + w[2] * w[2]) * 0.5;
  }

  std::vector<double> inputs() const {
    std::vector<double> x;
    for (size_t p = 0; p < n * n; ++p) {
      const double X = angle(p % n, n), Y = angle(p / n, n);
      Cell<double> q;
      conserve<double>({1.0 + 0.3 * std::sin(X + 0.3) * std::cos(2.0 * Y + 1.1) + 0.1 * std::sin(3.0 * X - Y + 0.7),
                        0.2 + 1.3 * std::sin(2.0 * X + Y + 0.5) + 0.3 * std::cos(X - 3.0 * Y + 1.9),
                        -0.1 + 1.2 * std::cos(X - 2.0 * Y + 1.3) + 0.3 * std::sin(3.0 * X + Y + 2.3),
                        0.5 + 0.35 * std::sin(X + Y + 2.9) + 0.1 * std::cos(2.0 * X - Y + 0.1)},
                       q);
      x.insert(x.end(), q.begin(), q.end());
    }
    return x;
  }

  // Results go straight to their places, since these tools record every copy. `along` is the momentum that
  // points along the sweep, 1 or 2.
  template <class T> static void find_primitives(const std::vector<T>& cells, size_t along, std::vector<Cell<T>>& found) {
    for (size_t p = 0; p < found.size(); ++p) {
      const T* q = &cells[4 * p];
      Cell<T>& w = found[p];
      if (q[0] <= 0.0) throw std::runtime_error("shock: a density is not positive");
      w[0] = q[0];
      w[1] = q[along] / q[0];
      w[2] = q[3 - along] / q[0];
      w[3] = (q[3] - (q[along] * w[1] + q[3 - along] * w[2]) * 0.5) * 0.4;
      const T floor = (q[0] + 1.0) * 0.05;
      if (w[3] < floor) w[3] = floor;
    }
  }

  template <class T> static void minmod(const T& a, const T& b, T& slope) {
    if (a * b <= 0.0) slope = 0.0;
    else if (fabs(a) < fabs(b)) slope = a;
    else slope = b;
  }

  // `q` gets the conserved form of `w`.
  template <class T> static void flux(const Cell<T>& w, Cell<T>& q, Cell<T>& f) {
    conserve(w, q);
    f[0] = q[1];
    f[1] = q[1] * w[1] + w[3];
    f[2] = q[1] * w[2];
    f[3] = (q[3] + w[3]) * w[1];
  }

  template <class T> static void star_flux(const Cell<T>& w, const T& speed, const T& mass, const T& contact, Cell<T>& f) {
    Cell<T> q;
    flux(w, q, f);
    const T density = mass / (speed - contact);
    f[0] += speed * (density - q[0]);
    f[1] += speed * (density * contact - q[1]);
    f[2] += speed * (density * w[2] - q[2]);
    f[3] += speed * (density * (q[3] / w[0] + (contact - w[1]) * (contact + w[3] / mass)) - q[3]);
  }

  template <class T> static void face_flux(const Cell<T>& l, const Cell<T>& r, Cell<T>& f) {
    const T cl = sqrt(l[3] * 1.4 / l[0]), cr = sqrt(r[3] * 1.4 / r[0]);
    T sl = l[1] - cl, sr = r[1] + cr;
    if (r[1] - cr < sl) sl = r[1] - cr;
    if (l[1] + cl > sr) sr = l[1] + cl;
    const T ml = l[0] * (sl - l[1]), mr = r[0] * (sr - r[1]);
    const T contact = (r[3] - l[3] + ml * l[1] - mr * r[1]) / (ml - mr);
    Cell<T> q;
    if (sl >= 0.0) flux(l, q, f);
    else if (contact >= 0.0) star_flux(l, sl, ml, contact, f);
    else if (sr > 0.0) star_flux(r, sr, mr, contact, f);
    else flux(r, q, f);
  }

  template <class T> T objective(const std::vector<T>& x) const {
    std::vector<T> q(x);
    std::vector<Cell<T>> w(n * n), slopes(n * n), fluxes(n * n);
    const double end = 0.14 * double(steps);
    T time = 0.0, dt;
    const auto sweep = [&](size_t along) {
      const auto for_each_line_cell = [&](auto f) {
        for_each_cell(n, [&](size_t p, size_t west, size_t east, size_t south, size_t north) {
          f(along == 1 ? west : south, p, along == 1 ? east : north);
        });
      };
      find_primitives(q, along, w);
      for_each_line_cell([&](size_t behind, size_t p, size_t ahead) {
        for (size_t k = 0; k < 4; ++k) minmod<T>(w[p][k] - w[behind][k], w[ahead][k] - w[p][k], slopes[p][k]);
      });
      for_each_line_cell([&](size_t, size_t p, size_t ahead) {
        Cell<T> left, right;
        for (size_t k = 0; k < 4; ++k) {
          left[k] = w[p][k] + slopes[p][k] * 0.45;
          right[k] = w[ahead][k] - slopes[ahead][k] * 0.45;
        }
        face_flux(left, right, fluxes[p]);
      });
      const size_t component[4] = {0, along, 3 - along, 3};
      for_each_line_cell([&](size_t behind, size_t p, size_t) {
        for (size_t k = 0; k < 4; ++k) q[4 * p + component[k]] -= dt * (fluxes[p][k] - fluxes[behind][k]);
      });
    };
    for (size_t first = 1; time < end; first = 3 - first) {
      find_primitives(q, 1, w);
      T top = 0.0;
      for (const Cell<T>& cell : w) {
        const T c = sqrt(cell[3] * 1.4 / cell[0]);
        for (size_t k : {1, 2})
          if (fabs(cell[k]) + c > top) top = fabs(cell[k]) + c;
      }
      dt = 0.4 / top;
      if (time + dt >= end) {
        dt = end - time;
        time = end;
      } else {
        time += dt;
      }
      sweep(first);
      sweep(3 - first);
    }
    T sum = 0.0;
    for (size_t p = 0; p < n * n; ++p) {
      const T* c = &q[4 * p];
      sum += (c[0] * c[0] + (c[1] * c[1] + c[2] * c[2]) * 0.5 + c[3] * c[3] * 0.1) * weight(p, n);
    }
    return sum;
  }
};

struct React {
  size_t n, steps;

  std::vector<double> inputs() const {
    std::vector<double> x;
    for (size_t p = 0; p < n * n; ++p) {
      const double X = angle(p % n, n), Y = angle(p / n, n);
      x.push_back(1.0 + 0.5 * std::sin(X + 0.3) * std::cos(2.0 * Y + 1.1) + 0.3 * std::sin(3.0 * X - Y + 0.7));
    }
    for (size_t m = 0; m < 32; ++m) x.push_back(0.1 + 0.002 * m + 0.03 * std::sin(1.0 + 0.7 * m));
    return x;
  }

  template <class T> T objective(const std::vector<T>& x) const {
    std::vector<T> u(x.begin(), x.begin() + n * n), next(n * n);
    const T* table = &x[n * n];
    for (size_t step = 0; step < steps; ++step) {
      for_each_cell(n, [&](size_t p, size_t west, size_t east, size_t south, size_t north) {
        const T s = u[p] * 25.0 - 10.0;
        T k;
        if (s <= 0.0) k = table[0];
        else if (s >= 31.0) k = table[31];
        else {
          const size_t m = size_t(plain_value(s));
          k = table[m] + (s - double(m)) * (table[m + 1] - table[m]);
        }
        next[p] = u[p] + k * (u[east] + u[west] + u[north] + u[south] - u[p] * 4.0) +
                  (exp(2.0 - 2.0 / u[p]) - pow(u[p], 1.4)) * 0.1;
      });
      u.swap(next);
    }
    T sum = 0.0;
    for (size_t p = 0; p < n * n; ++p) sum += u[p] * u[p] * weight(p, n);
    return sum;
  }
};

}  // namespace workloads
