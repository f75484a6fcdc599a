//! Graphs, whose nodes are captured work and other graphs.

pub(super) mod capture;
pub(super) mod dot;
mod edges;
pub(super) mod executable;

use std::collections::BTreeSet;

use cuda_rt_sys::driver::*;

use crate::driver::arguments::slice;
use crate::driver::queue::work::Work;
use crate::driver::state::fresh_handle;
use crate::driver::{Out, Result, State, require, valid};

#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) handle: CUgraphNode,
    /// The indices of the nodes that it depends on.
    pub(crate) after: BTreeSet<usize>,
    pub(crate) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    Work(Work),
    Child(Graph),
    Record(CUevent),
    Wait(CUevent),
}

impl Action {
    pub(crate) fn node_type(&self) -> CUgraphNodeType {
        match self {
            Self::Work(Work::Launch(_)) => CU_GRAPH_NODE_TYPE_KERNEL,
            Self::Work(Work::Copy(_)) => CU_GRAPH_NODE_TYPE_MEMCPY,
            Self::Work(Work::Fill(_)) => CU_GRAPH_NODE_TYPE_MEMSET,
            Self::Work(Work::HostFunction(..)) => CU_GRAPH_NODE_TYPE_HOST,
            Self::Work(_) => CU_GRAPH_NODE_TYPE_EMPTY,
            Self::Child(_) => CU_GRAPH_NODE_TYPE_GRAPH,
            Self::Record(_) => CU_GRAPH_NODE_TYPE_EVENT_RECORD,
            Self::Wait(_) => CU_GRAPH_NODE_TYPE_WAIT_EVENT,
        }
    }
}

impl Graph {
    /// For each node, the nodes that depend on it.
    pub(crate) fn dependents(&self) -> Vec<Vec<usize>> {
        let mut dependents = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.after.iter().for_each(|&earlier| dependents[earlier].push(index));
        }
        dependents
    }

    /// The nodes that nothing depends on.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = usize> {
        let dependents = self.dependents().into_iter().enumerate();
        dependents.filter(|(_, later)| later.is_empty()).map(|(index, _)| index)
    }
}

impl State {
    pub(crate) fn graph(&self, handle: CUgraph) -> Result<&Graph> {
        Ok(self.graphs.get(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    pub(crate) fn new_graph(&mut self) -> CUgraph {
        let handle = CUgraph(fresh_handle());
        self.graphs.insert(handle, Graph::default());
        handle
    }

    /// Adds a node, and gives its index and its handle.
    pub(crate) fn add_node(
        &mut self,
        graph: CUgraph,
        after: BTreeSet<usize>,
        action: Action,
    ) -> Result<(usize, CUgraphNode)> {
        let nodes = &mut self.graphs.get_mut(&graph).ok_or(CUDA_ERROR_INVALID_VALUE)?.nodes;
        let index = nodes.len();
        let handle = CUgraphNode(fresh_handle());
        nodes.push(Node { handle, after, action });
        self.nodes.insert(handle, (graph, index));
        Ok((index, handle))
    }

    pub(crate) fn cuGraphCreate(&mut self, graph: Out<CUgraph>, flags: u32) -> Result {
        valid(flags == 0)?;
        graph.set(self.new_graph())
    }

    pub(crate) fn cuGraphDestroy(&mut self, handle: CUgraph) -> Result {
        require(!self.captures.contains_key(&handle), CUDA_ERROR_ILLEGAL_STATE)?;
        let graph = self.graphs.remove(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        graph.nodes.iter().for_each(|node| _ = self.nodes.remove(&node.handle));
        Ok(())
    }

    pub(crate) unsafe fn cuGraphAddChildGraphNode(
        &mut self,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
        child: CUgraph,
    ) -> Result {
        valid(child != graph)?;
        let action = Action::Child(self.graph(child)?.clone());
        let index = |earlier| match self.nodes.get(earlier) {
            Some(&(owner, index)) if owner == graph => Ok(index),
            _ => Err(CUDA_ERROR_INVALID_VALUE.into()),
        };
        // SAFETY: the caller gives the array's length.
        let after = unsafe { slice(after, count) }?.iter().map(index);
        let after = after.collect::<Result<BTreeSet<_>>>()?;
        valid(after.len() == count)?;
        node.set(self.add_node(graph, after, action)?.1)
    }
}
