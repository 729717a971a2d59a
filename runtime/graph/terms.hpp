#pragma once

#include <deque>
#include <variant>

#include "runtime/graph/graph.hpp"

// A term says what a value's elements are, in row-major order, whatever its shape. So the reshapes, and the
// many spellings of a slice, that differ between exporters and opsets leave no trace in it.
namespace clarinet::rules {

using ops::Dim;
using ops::Dims;
using runtime::Graph;
using runtime::Node;
using runtime::Origin;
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
  Iteration,  ///< a Loop's counter
  Carried,    ///< the value number numbers[0] that a Loop carries
  Stack,      ///< a count of iterations, and the item that each appends
};

/// An operator that has no form keeps its node's inputs as arguments, and numbers[0] is the output's place.
/// Clip's bounds are arguments too.
using Kind = std::variant<Form, schema::Function, schema::Op>;

struct Term;
class Terms;

/// A term as one value holds it. Without a term it is an input that is left out.
struct Use {
  const Term* term = nullptr;
  const Graph* graph = nullptr;
  ValueId id = ops::no_value;
  Terms* terms = nullptr;

  explicit operator bool() const { return term != nullptr; }
  const Term* operator->() const { return term; }
  /// The value's own producer, where the term's is that of the first value to hold it.
  const Node* node() const { return graph->producer(id); }
  template <class Attributes>
  const Attributes& attributes() const {
    return graph->view(*node()).attributes<Attributes>();
  }
  Use input(std::size_t index) const;
  const ops::Value& value() const { return graph->value(id); }
  Dims shape() const { return value().shape; }
  Dim count() const { return ops::product(value().shape); }
  bool is(const Kind& kind) const;
  /// Whether the device computes it, and it is no view of an earlier value.
  bool is_computed() const;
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
  /// Values from this one on get their terms when they are first asked for. Any other that has none is a
  /// Source.
  ValueId first_new;
  explicit Terms(const Graph& graph) : first_new{static_cast<ValueId>(graph.values().size())} {}

  void describe(const Graph& graph, const Node& node);
  bool has(const Graph& graph, ValueId id);
  Use use(const Graph& graph, ValueId id);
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

}  // namespace clarinet::rules
