//! The shape of a kernel's control flow: dominators and loops.

use super::code::{Block, BlockId, Code, End};

pub(super) type LoopId = usize;

pub(super) struct Flow {
    pub(super) predecessors: Vec<Vec<BlockId>>,
    /// The immediate dominator of each block. The entry is its own.
    pub(super) dominators: Vec<BlockId>,
    /// The blocks, each followed by all that it dominates.
    pub(super) preorder: Vec<BlockId>,
    /// For each block, the positions in `preorder` of those that it dominates.
    dominated: Vec<std::ops::Range<usize>>,
    /// Inner loops come before those that contain them.
    pub(super) loops: Vec<Loop>,
    /// The innermost loop of each block.
    pub(super) loop_of: Vec<Option<LoopId>>,
    /// Blocks on cycles that can be entered in more than one place, and so are no loops.
    pub(super) tangles: Vec<BlockId>,
}

pub(super) struct Loop {
    pub(super) header: BlockId,
    /// The blocks that lead back to the header.
    pub(super) latches: Vec<BlockId>,
    pub(super) parent: Option<LoopId>,
    /// With those of inner loops, in the order of the text.
    pub(super) blocks: Vec<BlockId>,
}

impl Flow {
    /// Also gives each loop a block of its own through which it is entered.
    pub(super) fn with_preheaders(code: &mut Code<'_>) -> Self {
        let flow = Self::of(code);
        let mut order = Vec::new();
        for block in 0..code.blocks.len() {
            if flow.loop_headed_by(block).is_some() {
                let preheader = code.blocks.len();
                code.blocks.push(Block { end: End::Jump(block), ..Block::default() });
                order.push(preheader);
                for &from in
                    flow.predecessors[block].iter().filter(|&&it| !flow.dominates(block, it))
                {
                    let targets = code.blocks[from].end.successors_mut().iter_mut();
                    targets.filter(|it| **it == block).for_each(|it| *it = preheader);
                }
            }
            order.push(block);
        }
        code.reorder(&order);
        Self::of(code)
    }

    fn of(code: &Code<'_>) -> Self {
        let count = code.blocks.len();
        let mut predecessors = vec![Vec::new(); count];
        for (from, block) in code.blocks.iter().enumerate() {
            block.end.successors().iter().for_each(|&to| predecessors[to].push(from));
        }
        let (_, postorder) = depth_first(count, |block| code.blocks[block].end.successors());
        let mut rank = vec![0; count];
        for (position, &block) in postorder.iter().enumerate() {
            rank[block] = position;
        }
        let dominators = dominators(&predecessors, &postorder, &rank);
        // In this order, a block is visited after all that lead to it, other than by a cycle.
        let mut children = vec![Vec::new(); count];
        for &block in postorder.iter().rev().skip(1) {
            children[dominators[block]].push(block);
        }
        let (preorder, bottom_up) = depth_first(count, |block| &children[block]);
        let mut dominated = vec![0..0; count];
        for (position, &block) in preorder.iter().enumerate() {
            dominated[block] = position..position + 1;
        }
        for &block in &bottom_up {
            let parent = dominators[block];
            dominated[parent].end = dominated[parent].end.max(dominated[block].end);
        }

        let mut flow = Self {
            predecessors,
            dominators,
            preorder,
            dominated,
            loops: Vec::new(),
            loop_of: vec![None; count],
            tangles: Vec::new(),
        };
        for block in bottom_up {
            let retreating = flow.predecessors[block].iter().filter(|&&it| rank[it] <= rank[block]);
            let (latches, others): (Vec<_>, Vec<_>) =
                retreating.partition(|&&from| flow.dominates(block, from));
            if !others.is_empty() {
                flow.tangles.push(block);
            }
            if !latches.is_empty() {
                flow.add_loop(block, latches);
            }
        }
        flow
    }

    fn add_loop(&mut self, header: BlockId, latches: Vec<BlockId>) {
        let id = self.loops.len();
        let mut blocks = std::collections::BTreeSet::from([header]);
        let mut pending = latches.clone();
        while let Some(block) = pending.pop() {
            if blocks.insert(block) {
                pending.extend(&self.predecessors[block]);
            }
        }
        for &block in &blocks {
            match self.loop_headed_by(block) {
                Some(inner) => _ = self.loops[inner].parent.get_or_insert(id),
                None => _ = self.loop_of[block].get_or_insert(id),
            }
        }
        self.loops.push(Loop {
            header,
            latches,
            parent: None,
            blocks: blocks.into_iter().collect(),
        });
    }

    pub(super) fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        self.dominated[above].contains(&self.dominated[below].start)
    }

    pub(super) fn loop_headed_by(&self, block: BlockId) -> Option<LoopId> {
        self.loop_of[block].filter(|&it| self.loops.get(it).is_some_and(|it| it.header == block))
    }

    /// The loops that a block is in, innermost first.
    pub(super) fn loops_around(&self, block: BlockId) -> impl Iterator<Item = LoopId> + Clone {
        std::iter::successors(self.loop_of[block], |&inner| self.loops[inner].parent)
    }

    pub(super) fn contains(&self, id: LoopId, block: BlockId) -> bool {
        self.loops[id].blocks.binary_search(&block).is_ok()
    }

    /// Whether the loop cannot go round without passing `block`.
    pub(super) fn always_passes(&self, id: LoopId, block: BlockId) -> bool {
        self.loops[id].latches.iter().all(|&latch| self.dominates(block, latch))
    }
}

/// The nodes that can be reached from node 0, in preorder and in postorder.
fn depth_first<'a>(count: usize, next: impl Fn(usize) -> &'a [usize]) -> (Vec<usize>, Vec<usize>) {
    let mut preorder = vec![0];
    let mut postorder = Vec::new();
    let mut is_seen = vec![false; count];
    is_seen[0] = true;
    let mut path = vec![(0, next(0).iter())];
    while let Some((node, successors)) = path.last_mut() {
        match successors.find(|&&it| !is_seen[it]) {
            Some(&successor) => {
                is_seen[successor] = true;
                preorder.push(successor);
                path.push((successor, next(successor).iter()));
            }
            None => {
                postorder.push(*node);
                path.pop();
            }
        }
    }
    (preorder, postorder)
}

/// Immediate dominators, by the iteration of Cooper, Harvey and Kennedy.
fn dominators(
    predecessors: &[Vec<BlockId>],
    postorder: &[BlockId],
    rank: &[usize],
) -> Vec<BlockId> {
    const UNKNOWN: BlockId = BlockId::MAX;
    let mut dominators = vec![UNKNOWN; predecessors.len()];
    dominators[0] = 0;
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in postorder.iter().rev().skip(1) {
            let known = predecessors[block].iter().copied().filter(|&it| dominators[it] != UNKNOWN);
            let common = known.reduce(|mut a, mut b| {
                while a != b {
                    let lower = if rank[a] < rank[b] { &mut a } else { &mut b };
                    *lower = dominators[*lower];
                }
                a
            });
            let common = common.unwrap_or(UNKNOWN);
            has_changed |= std::mem::replace(&mut dominators[block], common) != common;
        }
    }
    dominators
}
