#include "runtime/compiler/passes/fusion/map_fusion.hpp"

#include <algorithm>
#include <span>

#include "kernels/map/map.hpp"
#include "runtime/compiler/passes/matching/dead_nodes.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {
namespace {

const MapRoutine& map_of(const Node& node) { return *routine_of<MapRoutine>(&node); }

// Builds one expression out of several, sharing equal operands and instructions.
class Splicer {
 public:
  explicit Splicer(const Layout& domain) { expression_.domain = domain; }

  // Appends the expression of `node`, reading the output of `producer` from its expression instead of from memory.
  // Returns the register of the result.
  int append(const Node& node, const Node* producer) {
    const Expression& source = map_of(node).expression;
    std::vector<int> registers;
    for (Instruction now : std::span(source.code, source.size)) {
      if (producer != nullptr && now.opcode == Opcode::load && node.inputs[now.operand] == producer->result()) {
        registers.push_back(append(*producer, nullptr));
        continue;
      }
      if (now.operand >= 0) now.operand = add_operand(node.inputs[now.operand], source.operands[now.operand]);
      if (arity(now.opcode) > 0) now.a = registers[now.a];
      if (arity(now.opcode) > 1) now.b = registers[now.b];
      const auto known = std::ranges::find(code_, now);
      registers.push_back(static_cast<int>(known - code_.begin()));
      if (known == code_.end()) code_.push_back(now);
    }
    return registers.back();
  }

  // Replaces the expression of `node`, unless the new one is too long.
  bool install(Node& node) {
    if (code_.size() > Expression::kMostInstructions || operands_.size() > Expression::kMostOperands) return false;
    expression_.size = static_cast<int>(code_.size());
    expression_.operand_count = static_cast<int>(operands_.size());
    std::ranges::copy(code_, expression_.code);
    std::ranges::copy(operands_, expression_.operands);
    node.routine = std::make_shared<MapRoutine>(map_of(node).traversal, expression_, map_of(node).result);
    node.inputs = inputs_;
    return true;
  }

 private:
  int add_operand(Buffer input, const Operand& operand) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i] == input && operands_[i].repeat == operand.repeat) return static_cast<int>(i);
    }
    inputs_.push_back(input);
    operands_.push_back(operand);
    return static_cast<int>(inputs_.size()) - 1;
  }

  Expression expression_{};
  std::vector<Instruction> code_;
  std::vector<Operand> operands_;
  std::vector<Buffer> inputs_;
};

// Constants, masks and broadcasts cost less to compute again than to read.
bool is_cheap(const Expression& expression) {
  return expression.size <= 4 &&
         std::all_of(expression.code, expression.code + expression.size, [&](const Instruction& now) {
           if (now.opcode != Opcode::load) return true;
           const Layout& loaded = expression.operands[now.operand].layout;
           return loaded.rows < expression.domain.rows || loaded.cols < expression.domain.cols;
         });
}

bool inline_an_input(KernelGraph& graph, const Uses& uses, const Writes& writes, int index) {
  Node& node = graph.nodes()[index];
  const Layout domain = map_of(node).expression.domain;
  for (const Buffer input : node.inputs) {
    const int writer = uses.writer_index(input);
    const MapRoutine* map = writer < 0 ? nullptr : as_map(&graph.nodes()[writer], Traversal::elements);
    if (map == nullptr || input.rows() != domain.rows) continue;
    const bool is_broadcast = map->expression.size == 1 && map->expression.code[0].opcode < Opcode::dropout_mask;
    if (input.cols() != domain.cols && !is_broadcast) continue;
    if (uses.reader_indices(input).size() > 1 && !is_cheap(map->expression)) continue;
    const auto has_changed = [&](Buffer x) { return is_persistent(x) && writes.change(x, writer + 1, index); };
    if (std::ranges::any_of(graph.nodes()[writer].inputs, has_changed)) continue;
    Splicer splicer(domain);
    splicer.append(node, &graph.nodes()[writer]);
    if (splicer.install(node)) return true;
  }
  return false;
}

bool inline_inputs(KernelGraph& graph) {
  const Uses uses(graph);
  const Writes writes(graph.nodes());
  bool changed = false;
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    while (routine_of<MapRoutine>(&graph.nodes()[index]) != nullptr && inline_an_input(graph, uses, writes, index))
      changed = true;
  }
  return changed;
}

}  // namespace

void merge_maps(KernelGraph& graph) {
  while (inline_inputs(graph)) remove_dead_nodes(graph);
}

}  // namespace lockstep
