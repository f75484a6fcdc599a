//! Traits that users may rely on, which a private field could take away unnoticed.

use std::fmt::Debug;

use cuda_rt::*;

fn shareable<T: Send + Sync + Debug>() {}

macro_rules! assert_shareable {
    ($($type:ty),* $(,)?) => { const _: &[fn()] = &[$(shareable::<$type>),*]; };
}

assert_shareable! {
    Context, Device, Stream, Event, Error, KernelHandle, LaunchConfig,
    DeviceBuffer<f32>, DeviceView<'static, f32>, DeviceViewMut<'static, f32>, DevicePtr<f32>,
    DeviceVariable<f32>, TypedKernel<(&'static [f32],)>,
    compile::Bundle, compile::Image, compile::KernelSource,
    graph::Graph, graph::GraphBuilder,
    memory::GrowableBuffer<f32>, memory::ManagedBuffer<f32>, memory::MemoryPool,
    memory::MulticastBuffer<f32>, memory::PhysicalMemory, memory::PinnedBuffer<f32>,
    memory::PitchedBuffer<f32>, memory::RegisteredBuffer<f32>,
    module::Function, module::Library, module::LibraryKernel, module::Module,
    sim::Simulator, stream::Completion, tensor_map::TensorMap<f32>, tune::Tuner<u32>,
}
