//! Instantiated graphs: launching and updating them.

use cuda_rt_sys::driver::*;

use super::{Action, Graph};
use crate::driver::queue::schedule::{Chooser, Mark};
use crate::driver::queue::stream::Target;
use crate::driver::queue::work::Work;
use crate::driver::state::fresh_handle;
use crate::driver::{Out, Result, State, require, valid};

pub(crate) struct Executable {
    graph: Graph,
    /// The end of its last launch, which the next one follows on whatever stream.
    last_launch: Option<Mark>,
}

/// Appends a graph's actions, and its children's, in one of the orders that its edges allow.
fn linearize(graph: &Graph, chooser: &mut Chooser, actions: &mut Vec<Action>) {
    let dependents = graph.dependents();
    let mut blockers: Vec<usize> = graph.nodes.iter().map(|node| node.after.len()).collect();
    let mut ready: Vec<usize> = (0..blockers.len()).filter(|&node| blockers[node] == 0).collect();
    while let Some(index) = chooser.take(&mut ready) {
        match &graph.nodes[index].action {
            Action::Child(child) => linearize(child, chooser, actions),
            action => actions.push(action.clone()),
        }
        for &later in &dependents[index] {
            blockers[later] -= 1;
            if blockers[later] == 0 {
                ready.insert(ready.partition_point(|&other| other < later), later);
            }
        }
    }
}

/// Why `new` cannot take the place of `old`, and at which of its nodes, if it cannot.
fn difference(old: &Graph, new: &Graph) -> Option<(CUgraphExecUpdateResult, CUgraphNode)> {
    if old.nodes.len() != new.nodes.len() {
        return Some((CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, CUgraphNode::default()));
    }
    old.nodes.iter().zip(&new.nodes).find_map(|(old, new)| match (&old.action, &new.action) {
        _ if old.after != new.after => {
            Some((CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, new.handle))
        }
        (was, is) if was.node_type() != is.node_type() => {
            Some((CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, new.handle))
        }
        (Action::Child(was), Action::Child(is)) => difference(was, is),
        _ => None,
    })
}

impl State {
    fn executable(&mut self, handle: CUgraphExec) -> Result<&mut Graph> {
        Ok(&mut self.executables.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?.graph)
    }

    /// What an executable does for a node of the graph that it was made from, which must exist.
    fn action_of(&mut self, executable: CUgraphExec, node: CUgraphNode) -> Result<&mut Action> {
        let &(_, index) = self.nodes.get(&node).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let own = self.executable(executable)?.nodes.get_mut(index).filter(|n| n.handle == node);
        Ok(&mut own.ok_or(CUDA_ERROR_INVALID_VALUE)?.action)
    }

    fn graph_target(&mut self, executable: CUgraphExec, stream: CUstream) -> Result<Target> {
        let target = self.target(stream)?;
        self.executable(executable)?;
        self.forbid_capture(target).map(|()| target)
    }

    pub(crate) fn cuGraphInstantiateWithFlags(
        &mut self,
        executable: Out<CUgraphExec>,
        graph: CUgraph,
        flags: u64,
    ) -> Result {
        self.current()?;
        let device_launch = u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH);
        require(flags & device_launch == 0, CUDA_ERROR_NOT_SUPPORTED)?;
        let graph = self.graph(graph)?.clone();
        let handle = CUgraphExec(fresh_handle());
        self.executables.insert(handle, Executable { graph, last_launch: None });
        executable.set(handle)
    }

    pub(crate) fn cuGraphExecDestroy(&mut self, executable: CUgraphExec) -> Result {
        valid(self.executables.remove(&executable).is_some())
    }

    pub(crate) fn cuGraphUpload(&mut self, executable: CUgraphExec, stream: CUstream) -> Result {
        self.graph_target(executable, stream).map(drop)
    }

    pub(crate) fn cuGraphLaunch(&mut self, executable: CUgraphExec, stream: CUstream) -> Result {
        let target = self.graph_target(executable, stream)?;
        let mut actions = Vec::new();
        let Executable { graph, last_launch } = self.executables.find(executable)?;
        linearize(graph, &mut self.schedule.chooser, &mut actions);
        self.enqueue(target, *last_launch, Work::Nothing);
        for action in actions {
            match action {
                Action::Work(work) => self.submit(target, work)?,
                Action::Record(event) => self.record(event, target)?,
                Action::Wait(event) => self.wait_for(event, target)?,
                Action::Child(_) => {}
            }
        }
        let end = self.enqueue(target, None, Work::Nothing);
        self.executables.find_mut(executable)?.last_launch = Some(end);
        Ok(())
    }

    pub(crate) fn cuGraphExecChildGraphNodeSetParams(
        &mut self,
        executable: CUgraphExec,
        node: CUgraphNode,
        child: CUgraph,
    ) -> Result {
        let new = self.graph(child)?.clone();
        let Action::Child(old) = self.action_of(executable, node)? else {
            return Err(CUDA_ERROR_INVALID_VALUE.into());
        };
        require(difference(old, &new).is_none(), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)?;
        *old = new;
        Ok(())
    }

    pub(crate) fn cuGraphExecUpdate_v2(
        &mut self,
        executable: CUgraphExec,
        graph: CUgraph,
        info: Out<CUgraphExecUpdateResultInfo>,
    ) -> Result {
        let new = self.graph(graph)?.clone();
        let old = self.executable(executable)?;
        let (result, errorNode) = difference(old, &new).unwrap_or_default();
        info.set(CUgraphExecUpdateResultInfo { result, errorNode, ..Default::default() })?;
        require(result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)?;
        old.nodes.iter_mut().zip(new.nodes).for_each(|(old, new)| old.action = new.action);
        Ok(())
    }
}
