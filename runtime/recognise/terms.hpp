#pragma once

#include <deque>
#include <variant>

#include "runtime/graph/graph.hpp"

// A term says what a value's elements are, in row-major order, whatever its shape. So the reshapes, and the
// many spellings of a slice, that differ between exporters and opsets leave no trace in it.
namespace clarinet::recognition {

using ops::Dim;
using ops::Dims;
using runtime::Graph;
using runtime::ValueId;

enum class Form : std::uint8_t {
  Source,      ///< an input, a stored constant, or anything else that is not looked into
  ToFloat,     ///< x
  ToInteger,   ///< x
  Part,        ///< of each run of numbers[0] elements of x, those from numbers[1] up to numbers[2]
  Head,        ///< at most the first numbers[0] elements of x
  Join,        ///< the arguments, one after another
  Interleave,  ///< runs of numbers[i] elements from each argument in turn
  Rows,        ///< of x's rows of numbers[0] elements, those that the indices name
  Swap,        ///< x as a matrix of numbers[0] rows, transposed
  Fill,        ///< one number, and the sizes that it fills
  Tile,        ///< all of x, again and again
  Stretch,     ///< each element of x, again and again
  Mean,        ///< of each row of x, as are the next four
  Total,
  Largest,
  Least,
  Product,
  Turn,     ///< a Loop's count of turns so far
  Carried,  ///< the value number numbers[0] that a Loop carries
  Stack,    ///< a count of turns, and the item that each turn appends
};

/// An operator that has no form keeps its node's inputs as arguments, and numbers[0] is the output's place.
/// Clip's bounds are arguments too.
using Kind = std::variant<Form, schema::Function, schema::Op>;

struct Term;

/// A term as one value holds it. Without a term it is an input that is left out.
struct Use {
  const Term* term = nullptr;
  const Graph* graph = nullptr;
  ValueId id = ops::no_value;

  const Term* operator->() const { return term; }
  const ops::Value& value() const { return graph->value(id); }
  Dims shape() const { return value().shape; }
  Dim count() const { return ops::product(value().shape); }
  bool is(const Kind& kind) const;
  /// The arguments of a Join, or else this alone.
  std::vector<Use> parts() const;
};

struct Term {
  Kind kind = Form::Source;
  std::vector<Use> arguments;
  Shape numbers;
  /// The first value that held it, and that value's node.
  Use made;
  const runtime::Node* node = nullptr;
  /// If it is one constant.
  std::optional<double> number;
  /// For a function: whether an operand with fewer elements is one number, or has one for each row.
  bool is_rowwise = true;
};

/// The terms of a graph's values, and of its subgraphs'.
class Terms {
 public:
  /// The node's inputs must have their terms already, unless no node makes them.
  void describe(const Graph& graph, const runtime::Node& node);
  Use use(const Graph& graph, ValueId id);
  /// Says that a value holds a term.
  void set(const Graph& graph, ValueId id, const Term* term);

 private:
  const Term* keep(Term term, const Use& made);
  Term control_term(const runtime::Node& node, const std::vector<Use>& inputs, std::size_t output);
  void describe_body(const Graph& body, std::size_t first_captured, const Use* captured);

  std::deque<Term> terms_;
  std::unordered_map<const Graph*, std::vector<const Term*>> held_;
};

/// The term of the output of a node that has no subgraph: a new one, or one that an input has.
std::variant<Term, const Term*> term_of(const runtime::Node& node, const std::vector<Use>& inputs,
                                        const Use& output);

}  // namespace clarinet::recognition
