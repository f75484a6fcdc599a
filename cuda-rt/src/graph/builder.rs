//! Graphs that are put together node by node, and updated node by node.

use std::fmt;
use std::sync::Arc;

use cuda_rt_sys::driver::*;
use rustc_hash::FxHashMap;

use super::capture::{Footprint, record};
use super::{Graph, explain_update, is_misfit, new_ledger, refuse_escorted};
use crate::error::{Error, Result};
use crate::order::{Access, Ledger, Resource};
use crate::raw::{Owned, out};
use crate::sync::{lock, unique_id};
use crate::{Context, Stream};

/// Puts a [`Graph`] together from nodes, whose arguments can be replaced later.
///
/// A node is whatever its closure issues: usually one call of a kernel's launcher, so its arguments
/// are typed as at any launch. Nodes run side by side, unless one is said to come after another,
/// or they touch the same buffer and one writes it.
///
/// ```
/// # use cuda_rt::graph::GraphBuilder;
/// # use cuda_rt::prelude::*;
/// # let context = Context::auto()?;
/// # let stream = context.new_stream()?;
/// let (mut first, mut second) = (stream.zeros::<u32>(2)?, stream.zeros::<u32>(2)?);
/// let mut builder = GraphBuilder::new(&context)?;
/// let fill = builder.add(&[], |stream| stream.fill(&mut first, 1))?;
/// builder.add(&[fill], |stream| stream.copy(&first, &mut second))?;
/// let mut graph = builder.build()?;
///
/// graph.update(fill, |stream| stream.fill(&mut first, 2))?;
/// graph.launch(&stream)?;
/// assert_eq!(stream.download(&second)?, [2, 2]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct GraphBuilder {
    context: Context,
    template: Owned<CUgraph>,
    ledger: Arc<Ledger>,
    steps: Steps,
    /// By the address of a resource: the node that last wrote it, and those that read it since.
    users: FxHashMap<usize, (Option<usize>, Vec<usize>)>,
}

/// A node of one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    id: u64,
    index: usize,
}

/// A graph's nodes. Each comes after those that it depends on.
#[derive(Default)]
pub(super) struct Steps(Vec<Step>);

struct Step {
    id: u64,
    raw: CUgraphNode,
    /// What the node does. The template has a copy.
    work: Owned<CUgraph>,
    after: Vec<usize>,
    footprint: Footprint,
}

impl GraphBuilder {
    /// An empty graph.
    #[doc(alias = "cuGraphCreate")]
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            template: empty_graph(context)?,
            ledger: new_ledger(context)?,
            steps: Steps::default(),
            users: FxHashMap::default(),
        })
    }

    /// Adds the work of `issue`, which is captured as by [`Stream::capture`], to run after `after`.
    #[doc(alias = "cuGraphAddKernelNode")]
    pub fn add(
        &mut self,
        after: &[Node],
        issue: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<Node> {
        let mut after =
            after.iter().map(|node| self.steps.find(*node)).collect::<Result<Vec<_>>>()?;
        let (work, footprint) = record(&self.context, &self.ledger, None, issue)?;
        for (resource, access) in &footprint.resources {
            if let Some((writer, readers)) = self.users.get(&address(resource)) {
                after.extend(
                    writer.iter().chain(readers.iter().filter(|_| *access == Access::Write)),
                );
            }
        }
        after.sort_unstable();
        after.dedup();

        let edges: Vec<_> = after.iter().map(|&index| self.steps.0[index].raw).collect();
        let raw = add_node(&self.context, &self.template, &edges, &work)?;

        let node = Node { id: unique_id(), index: self.steps.0.len() };
        for (resource, access) in &footprint.resources {
            let users = self.users.entry(address(resource)).or_default();
            match access {
                Access::Read => users.1.push(node.index),
                Access::Write => *users = (Some(node.index), Vec::new()),
            }
        }
        self.steps.0.push(Step { id: node.id, raw, work, after, footprint });
        Ok(node)
    }

    /// Makes the graph ready to launch.
    pub fn build(self) -> Result<Graph> {
        let footprint = self.steps.footprint();
        Graph::instantiate(&self.context, self.template, self.ledger, footprint, self.steps)
    }
}

impl Graph {
    /// Replaces all of a node's arguments and its launch shape by those that `issue` gives.
    /// Replays that were already launched keep the old ones.
    ///
    /// It must issue the same kinds of work as before, and must not conflict with a node that runs
    /// beside this one. Otherwise it is an error, and the graph stays as it was.
    #[doc(alias = "cuGraphExecKernelNodeSetParams")]
    pub fn update(&mut self, node: Node, issue: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        let index = self.steps.find(node)?;
        let (work, footprint) = record(&self.context, &self.ledger, None, issue)?;
        refuse_escorted(&self.steps.0[index].footprint, &footprint)?;
        let races = |other: &usize| self.steps.0[*other].footprint.conflicts_with(&footprint);
        if let Some(other) = self.steps.beside(index).find(races) {
            return Err(Error::invalid(format_args!(
                "could not update node {index} of a graph: it would share a buffer with node \
                 {other}, which runs beside it, and one of them writes it; add one after the other"
            )));
        }
        let executable = lock(&self.raw).executable;
        let step = &self.steps.0[index];
        // SAFETY: the node is of the executable's template, and both graphs are alive.
        let updated =
            self.context.call(format_args!("update node {index} of a graph"), |d| unsafe {
                d.cuGraphExecChildGraphNodeSetParams(executable, step.raw, work.raw)
            });
        match updated {
            Ok(()) => {}
            Err(error) if is_misfit(&error) && (footprint.may_vary || step.footprint.may_vary) => {
                self.rebuild(index, &work)?;
            }
            Err(error) => return Err(explain_update(error)),
        }
        self.steps.0[index].work = work;
        self.steps.0[index].footprint = footprint;
        self.footprint = self.steps.footprint();
        Ok(())
    }

    /// Puts the graph together again, with `work` in the node at `index`.
    fn rebuild(&mut self, index: usize, work: &Owned<CUgraph>) -> Result<()> {
        let template = empty_graph(&self.context)?;
        let mut nodes: Vec<CUgraphNode> = Vec::new();
        for (position, step) in self.steps.0.iter().enumerate() {
            let edges: Vec<_> = step.after.iter().map(|&earlier| nodes[earlier]).collect();
            let work = if position == index { work } else { &step.work };
            nodes.push(add_node(&self.context, &template, &edges, work)?);
        }
        self.instantiate_again(template)?;
        self.steps.0.iter_mut().zip(nodes).for_each(|(step, node)| step.raw = node);
        Ok(())
    }
}

fn empty_graph(context: &Context) -> Result<Owned<CUgraph>> {
    // SAFETY: a graph may be destroyed at any time.
    context.call("create a graph", |_| unsafe {
        Owned::create(
            context.raw_context(),
            |d, raw| d.cuGraphCreate(raw, 0),
            Driver::cuGraphDestroy,
        )
    })
}

/// Adds a copy of `work` to `template`, after its distinct nodes `edges`.
pub(super) fn add_node(
    context: &Context,
    template: &Owned<CUgraph>,
    edges: &[CUgraphNode],
    work: &Owned<CUgraph>,
) -> Result<CUgraphNode> {
    let first_edge = edges.first().map_or(std::ptr::null(), |_| edges.as_ptr());
    context.call("add a node to a graph", |d| {
        // SAFETY: both graphs are alive, and the edges are distinct nodes of the template.
        out(|node| unsafe {
            d.cuGraphAddChildGraphNode(node, template.raw, first_edge, edges.len(), work.raw)
        })
    })
}

impl Steps {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn find(&self, node: Node) -> Result<usize> {
        match self.0.get(node.index) {
            Some(step) if step.id == node.id => Ok(node.index),
            _ => Err(Error::invalid(format_args!("node {} is of another graph", node.index))),
        }
    }

    fn footprint(&self) -> Footprint {
        Footprint::union(self.0.iter().map(|step| &step.footprint))
    }

    /// The nodes that come neither before nor after `index`.
    fn beside(&self, index: usize) -> impl Iterator<Item = usize> {
        let mut ordered = vec![false; self.0.len()];
        ordered[index] = true;
        for later in index + 1..self.0.len() {
            ordered[later] = self.0[later].after.iter().any(|&earlier| ordered[earlier]);
        }
        for current in (0..=index).rev() {
            if ordered[current] {
                self.0[current].after.iter().for_each(|&earlier| ordered[earlier] = true);
            }
        }
        (0..self.0.len()).filter(move |&other| !ordered[other])
    }
}

fn address(resource: &Arc<Resource>) -> usize {
    Arc::as_ptr(resource).addr()
}

impl fmt::Debug for GraphBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphBuilder").field("nodes", &self.steps.0.len()).finish_non_exhaustive()
    }
}
