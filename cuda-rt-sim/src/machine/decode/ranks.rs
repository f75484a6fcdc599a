//! Decides which of a warp's paths goes first, so that they join again as soon as they can.
//!
//! The order of the text will not do: compilers put unlikely branches at the end. Here an
//! instruction ranks after all that can lead to it. In a loop the entry ranks last, so lanes finish
//! each iteration together, and all of the loop ranks before what follows it.

use crate::machine::instructions::Op;
use crate::machine::program::Instruction;

/// Loops nested deeper than this keep the order in which they are found, which bounds the cost.
const MAX_LOOP_DEPTH: u32 = 16;

/// Ranks the function that starts at `entry` and ends the program.
pub(super) fn assign(instructions: &mut [Instruction], entry: usize) {
    let function = &mut instructions[entry..];
    let successors = |(position, instruction): (usize, &mut Instruction)| {
        let falls_through = instruction.guard.is_some()
            || !matches!(
                instruction.op,
                Op::Branch(_) | Op::Switch(_) | Op::Return | Op::Exit | Op::Trap
            );
        let targets = instruction.op.targets_mut().iter().map(|&target| target as usize - entry);
        targets.chain(falls_through.then_some(position + 1)).collect()
    };
    let mut graph = Graph {
        successors: function.iter_mut().enumerate().map(successors).collect(),
        marks: vec![Mark::Unseen; function.len()],
        order: Vec::new(),
    };
    graph.sort(&[0], 0);
    for (rank, &position) in (entry..).zip(&graph.order) {
        function[position].rank = rank as u32;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Unseen,
    /// At this height of the stack of nodes that have no component yet.
    Open(usize),
    Placed,
}

struct Graph {
    successors: Vec<Vec<usize>>,
    marks: Vec<Mark>,
    order: Vec<usize>,
}

impl Graph {
    /// Appends to the order the unseen nodes that `roots` lead to.
    fn sort(&mut self, roots: &[usize], depth: u32) {
        let mut components = Vec::new();
        for &root in roots {
            self.find_components(root, &mut components);
        }
        for component in components.iter().rev() {
            let entry = component[0];
            let body = &component[1..];
            if depth == MAX_LOOP_DEPTH {
                self.order.extend(body);
            } else if !body.is_empty() {
                // Without its entry, a loop falls apart into the loops inside it.
                body.iter().for_each(|&node| self.marks[node] = Mark::Unseen);
                self.sort(&self.successors[entry].clone(), depth + 1);
            }
            self.order.push(entry);
        }
    }

    /// Path-based search for strongly connected components. Each comes after those that it leads
    /// to, and starts with the node through which it was entered.
    fn find_components(&mut self, root: usize, components: &mut Vec<Vec<usize>>) {
        let mut open = Vec::new();
        let mut starts = Vec::new();
        // Each node on the current path, and how many of its successors have been tried.
        let mut path = Vec::new();
        let mut next = Some(root);
        loop {
            match next.map(|node| (node, self.marks[node])) {
                Some((node, Mark::Unseen)) => {
                    self.marks[node] = Mark::Open(open.len());
                    starts.push(open.len());
                    open.push(node);
                    path.push((node, 0));
                }
                Some((_, Mark::Open(height))) => {
                    starts.truncate(starts.partition_point(|&start| start <= height));
                }
                Some((_, Mark::Placed)) => {}
                None => {
                    let finished = path.pop().map(|(node, _)| node);
                    if let Some(start) = starts.pop_if(|start| Some(open[*start]) == finished) {
                        open[start..].iter().for_each(|&node| self.marks[node] = Mark::Placed);
                        components.push(open.split_off(start));
                    }
                }
            }
            let Some((node, tried)) = path.last_mut() else { return };
            next = self.successors[*node].get(*tried).copied();
            *tried += 1;
        }
    }
}
