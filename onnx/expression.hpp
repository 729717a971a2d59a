#pragma once

#include "clarinet/builder.hpp"

namespace clarinet::importer {

using Value = Builder::Value;

class NodeImport;

/// A value with the node that is being lowered, so that a lowering reads as its arithmetic.
struct Expression : Value {
  NodeImport* node = nullptr;

  Expression operator()(schema::Function function, float alpha = 0, float beta = 0) const;
};

/// Either side of an operator. A number takes the type of the other side.
struct Operand {
  Operand(const Expression& expression) : value{expression} {}
  Operand(double constant) : number{constant} {}

  Expression value;
  double number = 0;
};

Expression apply(schema::Function function, const Operand& a, const Operand& b);

inline Expression operator+(const Operand& a, const Operand& b) { return apply(schema::Function::Add, a, b); }
inline Expression operator-(const Operand& a, const Operand& b) { return apply(schema::Function::Sub, a, b); }
inline Expression operator*(const Operand& a, const Operand& b) { return apply(schema::Function::Mul, a, b); }
inline Expression operator/(const Operand& a, const Operand& b) { return apply(schema::Function::Div, a, b); }
inline Expression operator%(const Operand& a, const Operand& b) { return apply(schema::Function::Mod, a, b); }
inline Expression operator<(const Operand& a, const Operand& b) {
  return apply(schema::Function::Less, a, b);
}
inline Expression operator<=(const Operand& a, const Operand& b) {
  return apply(schema::Function::LessOrEqual, a, b);
}
inline Expression operator&(const Operand& a, const Operand& b) { return apply(schema::Function::And, a, b); }
inline Expression operator|(const Operand& a, const Operand& b) { return apply(schema::Function::Or, a, b); }
inline Expression equal(const Operand& a, const Operand& b) { return apply(schema::Function::Equal, a, b); }
inline Expression min(const Operand& a, const Operand& b) { return apply(schema::Function::Min, a, b); }
inline Expression max(const Operand& a, const Operand& b) { return apply(schema::Function::Max, a, b); }

}  // namespace clarinet::importer
