// Arithmetic on integer polynomials.

#include "baton/Analysis/Polynomial.h"

#include <algorithm>
#include <iterator>

using namespace mlir::baton;

Polynomial::Polynomial(int64_t constant) { addTerm({}, constant); }

Polynomial Polynomial::symbol(unsigned id) {
  Polynomial result;
  result.addTerm({id}, 1);
  return result;
}

void Polynomial::addTerm(const Monomial &monomial, uint64_t coefficient) {
  int64_t &sum = terms[monomial];
  sum = static_cast<int64_t>(static_cast<uint64_t>(sum) + coefficient);
  if (sum == 0)
    terms.erase(monomial);
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial result = *this;
  for (const auto &[monomial, coefficient] : other.terms)
    result.addTerm(monomial, coefficient);
  return result;
}

Polynomial Polynomial::operator-(const Polynomial &other) const {
  return *this + other * -1;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial result;
  for (const auto &[left, a] : terms) {
    for (const auto &[right, b] : other.terms) {
      Monomial product;
      std::ranges::merge(left, right, std::back_inserter(product));
      result.addTerm(product,
                     static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    }
  }
  return result;
}

std::optional<Polynomial>
Polynomial::divideExactly(const Polynomial &divisor) const {
  if (divisor.terms.empty())
    return std::nullopt;
  // By degree and then by symbols: an order that multiplication preserves.
  auto leadingTerm = [](const Polynomial &polynomial) {
    return *std::ranges::max_element(polynomial.terms, {}, [](const auto &t) {
      return std::pair(t.first.size(), t.first);
    });
  };
  auto [lead, leadCoefficient] = leadingTerm(divisor);
  Polynomial quotient;
  Polynomial rest = *this;
  while (!rest.terms.empty()) {
    auto [monomial, coefficient] = leadingTerm(rest);
    if (!std::ranges::includes(monomial, lead) || coefficient == INT64_MIN ||
        coefficient % leadCoefficient != 0)
      return std::nullopt;
    Monomial remaining;
    std::ranges::set_difference(monomial, lead, std::back_inserter(remaining));
    Polynomial step;
    step.addTerm(remaining, coefficient / leadCoefficient);
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

std::optional<int64_t> Polynomial::asConstant() const {
  if (terms.empty())
    return 0;
  if (terms.size() == 1 && terms.begin()->first.empty())
    return terms.begin()->second;
  return std::nullopt;
}

std::optional<unsigned> Polynomial::asSymbol() const {
  if (terms.size() == 1 && terms.begin()->first.size() == 1 &&
      terms.begin()->second == 1)
    return terms.begin()->first.front();
  return std::nullopt;
}
