//! Reading a graph's edges, and adding to them.

use cuda_rt_sys::driver::*;

use crate::driver::arguments::slice;
use crate::driver::{Result, State, valid};

impl State {
    pub(crate) unsafe fn cuGraphAddDependencies(
        &mut self,
        graph: CUgraph,
        from: *const CUgraphNode,
        to: *const CUgraphNode,
        count: usize,
    ) -> Result {
        // SAFETY: the caller gives the arrays' length.
        let (from, to) = unsafe { (slice(from, count)?, slice(to, count)?) };
        for ends in from.iter().zip(to) {
            let index = |node| self.nodes.get(node).filter(|it| it.0 == graph).map(|it| it.1);
            let (from, to) = index(ends.0).zip(index(ends.1)).ok_or(CUDA_ERROR_INVALID_VALUE)?;
            let nodes = &mut self.graphs.find_mut(graph)?.nodes;
            valid(from != to && nodes[to].after.insert(from))?;
        }
        Ok(())
    }

    pub(crate) unsafe fn cuGraphGetEdges(
        &mut self,
        graph: CUgraph,
        from: *mut CUgraphNode,
        to: *mut CUgraphNode,
        count: &mut usize,
    ) -> Result {
        // SAFETY: the caller's duty is the same.
        unsafe { self.cuGraphGetEdges_v2(graph, from, to, std::ptr::null_mut(), count) }
    }

    pub(crate) unsafe fn cuGraphGetEdges_v2(
        &mut self,
        graph: CUgraph,
        from: *mut CUgraphNode,
        to: *mut CUgraphNode,
        data: *mut CUgraphEdgeData,
        count: &mut usize,
    ) -> Result {
        valid(from.is_null() == to.is_null())?;
        let nodes = &self.graph(graph)?.nodes;
        let edges = nodes.iter().flat_map(|to| to.after.iter().map(move |&from| (from, to)));
        if from.is_null() {
            *count = edges.count();
            return Ok(());
        }
        let room = std::mem::take(count);
        for (earlier, later) in edges.take(room) {
            // SAFETY: the caller gives the arrays' length.
            unsafe {
                from.add(*count).write(nodes[earlier].handle);
                to.add(*count).write(later.handle);
                if !data.is_null() {
                    data.add(*count).write(CUgraphEdgeData::default());
                }
            }
            *count += 1;
        }
        Ok(())
    }
}
