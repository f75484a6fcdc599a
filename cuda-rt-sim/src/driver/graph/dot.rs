//! Graphs in Graphviz's DOT language.

use std::ffi::CStr;

use cuda_rt_sys::driver::{CUDA_ERROR_OPERATING_SYSTEM, CUgraph};

use super::{Action, Graph};
use crate::driver::queue::work::Work;
use crate::driver::{Failure, Result, State};

fn label(action: &Action) -> String {
    let bytes = |size: [usize; 3]| size.iter().product::<usize>();
    match action {
        Action::Work(Work::Launch(launch)) => {
            let name = &launch.kernel.name;
            let shape = launch.shape;
            format!("{name}\ngrid {:?}, block {:?}", shape.grid, shape.block)
        }
        Action::Work(Work::Copy(copy)) => format!("MEMCPY\n{} bytes", bytes(copy.size)),
        Action::Work(Work::Fill(fill)) => format!("MEMSET\n{} bytes", bytes(fill.size)),
        Action::Work(Work::HostFunction(..)) => "HOST".into(),
        Action::Work(_) => "EMPTY".into(),
        Action::Child(_) => "GRAPH".into(),
        Action::Record(_) => "EVENT_RECORD".into(),
        Action::Wait(_) => "EVENT_WAIT".into(),
    }
}

/// Appends a graph as a cluster called `name`, and its children as clusters of their own.
fn write_cluster(graph: &Graph, name: &str, text: &mut String) {
    *text += &format!("subgraph cluster_{name} {{\nlabel=\"{name}\";\n");
    for (index, node) in graph.nodes.iter().enumerate() {
        *text += &format!("{name}_{index} [label={:?}];\n", label(&node.action));
        for earlier in &node.after {
            *text += &format!("{name}_{earlier} -> {name}_{index};\n");
        }
    }
    *text += "}\n";
    for (index, node) in graph.nodes.iter().enumerate() {
        if let Action::Child(child) = &node.action {
            write_cluster(child, &format!("{name}_{index}"), text);
        }
    }
}

impl State {
    pub(crate) fn cuGraphDebugDotPrint(&self, graph: CUgraph, path: &CStr, _flags: u32) -> Result {
        let mut text = String::from("digraph dot {\n");
        write_cluster(self.graph(graph)?, "graph", &mut text);
        let path = path.to_string_lossy();
        std::fs::write(&*path, text + "}\n").map_err(|error| Failure {
            code: CUDA_ERROR_OPERATING_SYSTEM,
            report: format!("cannot write {path}: {error}"),
        })
    }
}
