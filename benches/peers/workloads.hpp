// The four workloads without branches, statement for statement as in ../src/workloads, on one rank.
#pragma once

#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

namespace workloads {

using std::fabs;
using std::size_t;
using std::sqrt;

inline double angle(size_t i, size_t n) { return 2.0 * M_PI * double(i) / double(n); }
inline size_t before(size_t i, size_t n) { return i == 0 ? n - 1 : i - 1; }
inline size_t after(size_t i, size_t n) { return i + 1 == n ? 0 : i + 1; }

// Calls f(p, w, e, s, n) for each cell of a periodic grid and its four neighbours.
template <class F> inline void for_each_cell(size_t n, F f) {
  for (size_t j = 0; j < n; ++j) {
    const size_t row = j * n, south = before(j, n) * n, north = after(j, n) * n;
    for (size_t i = 0; i < n; ++i) f(row + i, row + before(i, n), row + after(i, n), south + i, north + i);
  }
}

struct Burgers {
  size_t n, steps;

  std::vector<double> inputs() const {
    std::vector<double> x(2 * n * n);
    for (size_t p = 0; p < n * n; ++p) {
      const double X = angle(p % n, n), Y = angle(p / n, n);
      x[p] = 1.0 + 0.5 * std::sin(X) * std::cos(Y);
      x[n * n + p] = 0.75 + 0.25 * std::cos(X) * std::sin(2.0 * Y);
    }
    return x;
  }

  template <class T> T objective(const std::vector<T>& x) const {
    std::vector<T> u(x.begin(), x.begin() + n * n), v(x.begin() + n * n, x.end()), u1(n * n), v1(n * n);
    for (size_t step = 0; step < steps; ++step) {
      for_each_cell(n, [&](size_t p, size_t w, size_t e, size_t s, size_t t) {
        u1[p] = u[p] - (u[p] * (u[p] - u[w]) + v[p] * (u[p] - u[s])) * 0.2 +
                (u[e] + u[w] + u[t] + u[s] - u[p] * 4.0) * 0.05;
        v1[p] = v[p] - (u[p] * (v[p] - v[w]) + v[p] * (v[p] - v[s])) * 0.2 +
                (v[e] + v[w] + v[t] + v[s] - v[p] * 4.0) * 0.05;
      });
      u.swap(u1);
      v.swap(v1);
    }
    T sum = 0.0;
    for (size_t p = 0; p < n * n; ++p) sum += u[p] * u[p] + v[p] * v[p];
    return sqrt(sum);
  }
};

struct Euler {
  struct Edge {
    size_t a, b;
    double nx, ny;
  };
  size_t n, steps;
  std::vector<Edge> edges;

  static size_t node(size_t p) { return (p & ~size_t(63)) | ((37 * p + 11 * (p >> 6)) & 63); }

  Euler(size_t n, size_t steps) : n(n), steps(steps) {
    for (size_t p = 0; p < n * n; ++p) {
      const size_t i = p % n, j = p / n, a = node(p);
      edges.push_back({a, node(j * n + after(i, n)), 1.0, 0.0});
      edges.push_back({a, node(after(j, n) * n + i), 0.0, 1.0});
      if ((i * i + 3 * j * j + i * j) % 7 < 4) edges.push_back({a, node(after(j, n) * n + after(i, n)), 0.6, 0.8});
    }
  }

  std::vector<double> inputs() const {
    std::vector<double> x(4 * n * n);
    for (size_t p = 0; p < n * n; ++p) {
      const double X = angle(p % n, n), Y = angle(p / n, n);
      double* q = &x[4 * node(p)];
      q[0] = 1.0 + 0.2 * std::sin(X) * std::cos(Y);
      q[1] = 0.3 + 0.1 * std::cos(X + Y);
      q[2] = 0.2 + 0.1 * std::sin(X - 2.0 * Y);
      q[3] = 2.5 + 0.2 * std::cos(X) * std::sin(Y);
    }
    return x;
  }

  template <class T> T objective(const std::vector<T>& x) const {
    std::vector<T> q(x), res(q.size());
    for (size_t step = 0; step < steps; ++step) {
      for (T& value : res) value = 0.0;
      for (const auto& [a, b, nx, ny] : edges) {
        const T *l = &q[4 * a], *r = &q[4 * b];
        const T ul = (l[1] * nx + l[2] * ny) / l[0];
        const T ur = (r[1] * nx + r[2] * ny) / r[0];
        const T pl = (l[3] - (l[1] * l[1] + l[2] * l[2]) * 0.5 / l[0]) * 0.4;
        const T pr = (r[3] - (r[1] * r[1] + r[2] * r[2]) * 0.5 / r[0]) * 0.4;
        const T lam = (fabs(ul) + sqrt(pl * 1.4 / l[0]) + fabs(ur) + sqrt(pr * 1.4 / r[0])) * 0.5;
        const T flux[4] = {
            (l[0] * ul + r[0] * ur - lam * (r[0] - l[0])) * 0.5,
            (l[1] * ul + r[1] * ur + (pl + pr) * nx - lam * (r[1] - l[1])) * 0.5,
            (l[2] * ul + r[2] * ur + (pl + pr) * ny - lam * (r[2] - l[2])) * 0.5,
            ((l[3] + pl) * ul + (r[3] + pr) * ur - lam * (r[3] - l[3])) * 0.5,
        };
        for (size_t c = 0; c < 4; ++c) {
          res[4 * a + c] -= flux[c];
          res[4 * b + c] += flux[c];
        }
      }
      for (size_t k = 0; k < q.size(); ++k) q[k] += res[k] * 0.05;
    }
    T sum = 0.0;
    for (size_t k = 0; k < q.size(); k += 4) sum += (q[k + 1] * q[k + 1] + q[k + 2] * q[k + 2]) / q[k];
    return sum;
  }
};

struct Nbody {
  size_t n, steps;

  std::vector<double> inputs() const {
    std::vector<double> x;
    for (size_t i = 0; i < n; ++i)
      x.insert(x.end(), {std::sin(1.0 + 1.7 * i), std::sin(2.0 + 2.3 * i), std::sin(3.0 + 0.9 * i)});
    return x;
  }

  template <class T> T objective(const std::vector<T>& start) const {
    std::vector<T> x(start), v(3 * n, T(0.0));
    const double kick = 0.05 / double(n);
    for (size_t step = 0; step < steps; ++step) {
      for (size_t i = 0; i < n; ++i) {
        T ax = 0.0, ay = 0.0, az = 0.0;
        for (size_t j = 0; j < n; ++j) {
          if (j == i) continue;
          const T dx = x[3 * j] - x[3 * i], dy = x[3 * j + 1] - x[3 * i + 1], dz = x[3 * j + 2] - x[3 * i + 2];
          const T r2 = dx * dx + dy * dy + dz * dz + 0.01;
          const T weight = 1.0 / (r2 * sqrt(r2));
          ax += dx * weight;
          ay += dy * weight;
          az += dz * weight;
        }
        v[3 * i] += ax * kick;
        v[3 * i + 1] += ay * kick;
        v[3 * i + 2] += az * kick;
      }
      for (size_t k = 0; k < 3 * n; ++k) x[k] += v[k] * 0.05;
    }
    T sum = 0.0;
    for (const T& component : v) sum += component * component;
    return sum;
  }
};

struct Cg {
  size_t n, steps;

  std::vector<double> inputs() const {
    std::vector<double> k(n * n);
    for (size_t c = 0; c < n * n; ++c)
      k[c] = 1.0 + 0.5 * std::sin(angle(c % n, n)) * std::cos(2.0 * angle(c / n, n));
    return k;
  }

  template <class T> static T dot(const std::vector<T>& a, const std::vector<T>& b) {
    T sum = 0.0;
    for (size_t c = 0; c < a.size(); ++c) sum += a[c] * b[c];
    return sum;
  }

  template <class T> T objective(const std::vector<T>& k) const {
    const size_t cells = n * n;
    std::vector<T> t(cells, T(0.0)), r(cells), ap(cells);
    for (size_t c = 0; c < cells; ++c) r[c] = 1.0 + double((7 * (c % n) + 13 * (c / n)) % 11) / 11.0;
    std::vector<T> p(r);
    T rr = dot(r, r);
    for (size_t step = 0; step < steps; ++step) {
      for_each_cell(n, [&](size_t c, size_t w, size_t e, size_t s, size_t m) {
        ap[c] = p[c] * 0.1 + ((k[c] + k[w]) * (p[c] - p[w]) + (k[c] + k[e]) * (p[c] - p[e]) +
                              (k[c] + k[s]) * (p[c] - p[s]) + (k[c] + k[m]) * (p[c] - p[m])) * 0.5;
      });
      const T alpha = rr / dot(p, ap);
      for (size_t c = 0; c < cells; ++c) {
        t[c] += alpha * p[c];
        r[c] -= alpha * ap[c];
      }
      const T next = dot(r, r);
      const T beta = next / rr;
      for (size_t c = 0; c < cells; ++c) p[c] = r[c] + beta * p[c];
      rr = next;
    }
    T sum = 0.0;
    for (size_t c = 0; c < cells; ++c) sum += k[c] * t[c] * t[c];
    return sum / double(cells);
  }
};

}  // namespace workloads
