//! Keeping the contents of a buffer that took a temporary's memory, and then outlived the capture.
//!
//! Nothing tells the two kinds apart when they are allocated, and by the end the address is in the
//! nodes. But such a buffer may hold an input, or state from the last replay, which the temporary
//! would overwrite. So the graph gets two more nodes: one copies the contents aside before the
//! temporary's work, and one copies them back where the buffer was allocated.

use std::ptr::null_mut;

use cuda_rt_sys::driver::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::add_node;
use super::capture::{Footprint, record};
use crate::error::Result;
use crate::memory::Span;
use crate::order::{Block, Tenant};
use crate::raw::Owned;
use crate::stream::Recording;
use crate::{Context, DeviceSlice};

const DOING: &str = "keep the contents of a buffer that outlives its capture";

/// A node, and one that depends on it.
type Edge = (CUgraphNode, CUgraphNode);

/// Adds those nodes to `graph`, which `recording` gave, and what they use to its `footprint`.
pub(super) fn preserve(
    recording: &Recording,
    graph: &Owned<CUgraph>,
    footprint: Footprint,
    survivors: &[Tenant],
) -> Result<Footprint> {
    let context = recording.origin.context();
    let mut added = Vec::new();
    for Tenant { buffer, after } in survivors.iter().filter(|it| !it.after.is_empty()) {
        let Block { resource, address, bytes } = buffer.clone();
        let mut buffer = Span { resource: Some(resource), address, len: bytes };
        let mut aside = recording.origin.alloc::<u8>(bytes)?;
        let mut copy = |from: &DeviceSlice<u8>, to: &mut DeviceSlice<u8>, after: &[CUgraphNode]| {
            let (work, footprint) =
                record(context, &recording.ledger, None, |it| it.copy(from, to))?;
            // Together the two change nothing that anyone reads.
            added.push(Footprint { written: Vec::new(), may_vary: true, ..footprint });
            add_node(context, graph, after, &work)
        };
        let (first, next) = neighbours(&edges(context, graph)?, after);
        let save = copy(buffer.as_slice(), &mut aside, &[])?;
        let restore = copy(&aside, buffer.as_mut_slice(), after)?;
        let from_save = first.into_iter().map(|node| (save, node));
        let from_restore = next.into_iter().map(|node| (restore, node));
        let (from, to): (Vec<_>, Vec<_>) = from_save.chain(from_restore).unzip();
        // SAFETY: the graph is alive, and both lists have that many of its nodes.
        context.call(DOING, |d| unsafe {
            d.cuGraphAddDependencies(graph.raw, from.as_ptr(), to.as_ptr(), from.len())
        })?;
    }
    if added.is_empty() {
        return Ok(footprint);
    }
    Ok(Footprint::union(added.iter().chain([&footprint])))
}

/// Of the past of `point`, which is those nodes and all before them: the nodes that begin it, and
/// those outside it that depend on `point` directly. Whatever follows all of `point` is or follows
/// one of the latter.
fn neighbours(edges: &[Edge], point: &[CUgraphNode]) -> (Vec<CUgraphNode>, Vec<CUgraphNode>) {
    let mut earlier = FxHashMap::<_, Vec<_>>::default();
    edges.iter().for_each(|&(from, to)| earlier.entry(to).or_default().push(from));
    let mut past = FxHashSet::default();
    let mut first = Vec::new();
    let mut open = point.to_vec();
    while let Some(node) = open.pop() {
        if past.insert(node) {
            match earlier.get(&node) {
                Some(nodes) => open.extend(nodes),
                None => first.push(node),
            }
        }
    }
    // Adding each to the past lists it once.
    let leaving = edges.iter().filter(|(from, to)| point.contains(from) && past.insert(*to));
    (first, leaving.map(|(_, to)| *to).collect())
}

fn edges(context: &Context, graph: &Owned<CUgraph>) -> Result<Vec<Edge>> {
    // SAFETY: the graph is alive, and each array is null or has room for `count` entries.
    context.call(DOING, |d| unsafe {
        // The first version refuses a graph with a programmatic launch, which came with the second.
        let get = |from, to, data, count: &mut usize| match d
            .cuGraphGetEdges_v2(graph.raw, from, to, data, count)
        {
            Err(error) if error.required_version().is_some() => {
                d.cuGraphGetEdges(graph.raw, from, to, count)
            }
            other => other,
        };
        let mut count = 0;
        get(null_mut(), null_mut(), null_mut(), &mut count)?;
        let mut from = vec![CUgraphNode::default(); count];
        let mut to = from.clone();
        let mut data = vec![CUgraphEdgeData::default(); count];
        if count > 0 {
            get(from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut count)?;
        }
        Ok(from.into_iter().zip(to).collect())
    })
}
