// Integer polynomials in numbered symbols, kept in a canonical form.

#ifndef BATON_ANALYSIS_POLYNOMIAL_H
#define BATON_ANALYSIS_POLYNOMIAL_H

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace mlir::baton {

/// Two polynomials are equal for all values of their symbols exactly when they
/// compare equal. Coefficients wrap around like 64-bit integers.
class Polynomial {
public:
  /// A product of symbols, in ascending order.
  using Monomial = std::vector<unsigned>;

  Polynomial(int64_t constant = 0);
  static Polynomial symbol(unsigned id);

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const;
  Polynomial operator*(const Polynomial &other) const;
  /// The quotient, if the division leaves no remainder.
  std::optional<Polynomial> divideExactly(const Polynomial &divisor) const;

  bool operator==(const Polynomial &other) const = default;
  bool operator<(const Polynomial &other) const { return terms < other.terms; }

  std::optional<int64_t> asConstant() const;
  std::optional<unsigned> asSymbol() const;
  const std::map<Monomial, int64_t> &getTerms() const { return terms; }

private:
  void addTerm(const Monomial &monomial, uint64_t coefficient);

  std::map<Monomial, int64_t> terms;
};

} // namespace mlir::baton

#endif // BATON_ANALYSIS_POLYNOMIAL_H
