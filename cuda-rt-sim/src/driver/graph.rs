//! Graphs, and building them node by node.

use std::collections::BTreeSet;

use cuda_rt_sys::driver::*;

use super::arguments::slice;
use super::launch::Shape;
use super::state::fresh_handle;
use super::transfer::Fill;
use super::work::{UserData, Work};
use super::{Out, Result, State, require, valid};

#[derive(Clone, Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
}

#[derive(Clone)]
pub(super) struct Node {
    pub(super) handle: CUgraphNode,
    /// The indices of the nodes that it depends on.
    pub(super) after: BTreeSet<usize>,
    pub(super) action: Action,
}

#[derive(Clone)]
pub(super) enum Action {
    Work(Work),
    Child(Graph),
    Record(CUevent),
    Wait(CUevent),
}

impl Action {
    pub(super) fn node_type(&self) -> CUgraphNodeType {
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
    pub(super) fn dependents(&self) -> Vec<Vec<usize>> {
        let mut dependents = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.after.iter().for_each(|&earlier| dependents[earlier].push(index));
        }
        dependents
    }

    /// The nodes that nothing depends on.
    pub(super) fn leaves(&self) -> impl Iterator<Item = usize> {
        let dependents = self.dependents().into_iter().enumerate();
        dependents.filter(|(_, later)| later.is_empty()).map(|(index, _)| index)
    }
}

impl State {
    pub(super) fn graph(&self, handle: CUgraph) -> Result<&Graph> {
        Ok(self.graphs.get(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    pub(super) fn new_graph(&mut self) -> CUgraph {
        let handle = CUgraph(fresh_handle());
        self.graphs.insert(handle, Graph::default());
        handle
    }

    /// Adds a node, and gives its index and its handle.
    pub(super) fn add_node(
        &mut self,
        graph: CUgraph,
        after: BTreeSet<usize>,
        action: Action,
    ) -> Result<(usize, CUgraphNode)> {
        let nodes = &mut self.graphs.get_mut(&graph).ok_or(CUDA_ERROR_INVALID_VALUE)?.nodes;
        let (index, handle) = (nodes.len(), CUgraphNode(fresh_handle()));
        nodes.push(Node { handle, after, action });
        self.nodes.insert(handle, (graph, index));
        Ok((index, handle))
    }

    /// The indices of `count` nodes, which must be in `graph`.
    unsafe fn indices(
        &self,
        graph: CUgraph,
        nodes: *const CUgraphNode,
        count: usize,
    ) -> Result<Vec<usize>> {
        let index = |node| match self.nodes.get(node) {
            Some(&(owner, index)) if owner == graph => Ok(index),
            _ => Err(CUDA_ERROR_INVALID_VALUE.into()),
        };
        // SAFETY: the caller gives the array's length.
        unsafe { slice(nodes, count) }?.iter().map(index).collect()
    }

    /// Adds a node after `count` others, which must be distinct.
    unsafe fn add_after(
        &mut self,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
        action: Action,
    ) -> Result<CUgraphNode> {
        // SAFETY: the caller gives the array's length.
        let after = BTreeSet::from_iter(unsafe { self.indices(graph, after, count) }?);
        valid(after.len() == count)?;
        Ok(self.add_node(graph, after, action)?.1)
    }

    /// # Safety
    /// The arguments in `node` must be as `cuLaunchKernel` requires.
    pub(super) unsafe fn kernel_action(
        &mut self,
        node: &CUDA_KERNEL_NODE_PARAMS,
        cooperative: bool,
    ) -> Result<Action> {
        let function = if node.func.is_null() { CUfunction(node.kern.0) } else { node.func };
        let shape = Shape {
            grid: [node.gridDimX, node.gridDimY, node.gridDimZ],
            block: [node.blockDimX, node.blockDimY, node.blockDimZ],
            shared_bytes: node.sharedMemBytes,
            cooperative,
        };
        // SAFETY: the caller's promise.
        let launch = unsafe { self.prepare_launch(function, shape, node.kernelParams, node.extra) };
        Ok(Action::Work(Work::Launch(launch?)))
    }

    pub(super) fn cuGraphCreate(&mut self, graph: Out<CUgraph>, flags: u32) -> Result {
        valid(flags == 0)?;
        graph.set(self.new_graph())
    }

    pub(super) fn cuGraphDestroy(&mut self, handle: CUgraph) -> Result {
        require(!self.captures.contains_key(&handle), CUDA_ERROR_ILLEGAL_STATE)?;
        let graph = self.graphs.remove(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        graph.nodes.iter().for_each(|node| _ = self.nodes.remove(&node.handle));
        Ok(())
    }

    pub(super) unsafe fn cuGraphAddEmptyNode(
        &mut self,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
    ) -> Result {
        // SAFETY: the caller gives the array's length.
        node.set(unsafe { self.add_after(graph, after, count, Action::Work(Work::Nothing)) }?)
    }

    pub(super) unsafe fn cuGraphAddKernelNode_v2(
        &mut self,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
        launch: &CUDA_KERNEL_NODE_PARAMS,
    ) -> Result {
        // SAFETY: the caller gives the kernel's arguments.
        let action = unsafe { self.kernel_action(launch, false) }?;
        // SAFETY: the caller gives the array's length.
        node.set(unsafe { self.add_after(graph, after, count, action) }?)
    }

    pub(super) unsafe fn cuGraphAddMemcpyNode(
        &mut self,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
        copy: &CUDA_MEMCPY3D,
        context: CUcontext,
    ) -> Result {
        self.healthy(context)?;
        let transfer = self.box_transfer(copy)?;
        valid(!transfer.size.contains(&0))?;
        let action = Action::Work(Work::Copy(transfer));
        // SAFETY: the caller gives the array's length.
        node.set(unsafe { self.add_after(graph, after, count, action) }?)
    }

    pub(super) unsafe fn cuGraphAddMemsetNode(
        &mut self,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
        fill: &CUDA_MEMSET_NODE_PARAMS,
        context: CUcontext,
    ) -> Result {
        self.healthy(context)?;
        let (element, size) = ((fill.value, fill.elementSize as usize), [fill.width, fill.height]);
        valid(!size.contains(&0))?;
        let work = Work::Fill(Fill::new(fill.dst, fill.pitch, element, size, self)?);
        // SAFETY: the caller gives the array's length.
        node.set(unsafe { self.add_after(graph, after, count, Action::Work(work)) }?)
    }

    pub(super) unsafe fn cuGraphAddHostNode(
        &mut self,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
        host: &CUDA_HOST_NODE_PARAMS,
    ) -> Result {
        let function = host.r#fn.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let action = Action::Work(Work::HostFunction(function, UserData(host.userData)));
        // SAFETY: the caller gives the array's length.
        node.set(unsafe { self.add_after(graph, after, count, action) }?)
    }

    pub(super) unsafe fn cuGraphAddChildGraphNode(
        &mut self,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        after: *const CUgraphNode,
        count: usize,
        child: CUgraph,
    ) -> Result {
        valid(child != graph)?;
        let action = Action::Child(self.graph(child)?.clone());
        // SAFETY: the caller gives the array's length.
        node.set(unsafe { self.add_after(graph, after, count, action) }?)
    }

    pub(super) unsafe fn cuGraphAddDependencies(
        &mut self,
        graph: CUgraph,
        from: *const CUgraphNode,
        to: *const CUgraphNode,
        count: usize,
    ) -> Result {
        // SAFETY: the caller gives the length of both arrays.
        let (from, to) =
            unsafe { (self.indices(graph, from, count)?, self.indices(graph, to, count)?) };
        let nodes = &mut self.graphs.get_mut(&graph).ok_or(CUDA_ERROR_INVALID_VALUE)?.nodes;
        let mut edges = from.into_iter().zip(to);
        edges.try_for_each(|(from, to)| valid(from != to && nodes[to].after.insert(from)))
    }

    pub(super) unsafe fn cuGraphGetNodes(
        &self,
        graph: CUgraph,
        handles: *mut CUgraphNode,
        count: &mut usize,
    ) -> Result {
        let nodes = &self.graph(graph)?.nodes;
        if handles.is_null() {
            *count = nodes.len();
            return Ok(());
        }
        for index in 0..*count {
            let handle = nodes.get(index).map(|node| node.handle).unwrap_or_default();
            // SAFETY: the caller gives room for `count` handles.
            unsafe { handles.add(index).write(handle) };
        }
        *count = nodes.len().min(*count);
        Ok(())
    }

    pub(super) fn cuGraphNodeGetType(
        &self,
        node: CUgraphNode,
        kind: Out<CUgraphNodeType>,
    ) -> Result {
        let &(graph, index) = self.nodes.get(&node).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        kind.set(self.graph(graph)?.nodes[index].action.node_type())
    }
}
