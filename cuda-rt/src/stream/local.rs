//! Values that other libraries keep with a stream.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::Stream;
use crate::sync::lock;

/// At most one value of each type.
#[derive(Default)]
pub(super) struct Locals(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Stream {
    /// This stream's own value of the type `T`, which starts as the default and is dropped with the stream.
    ///
    /// A library keeps its scratch memory or its handles there, under a private type. Clones of the
    /// stream share the value. A fork, and the stream of a capture, have their own. The value must not
    /// hold the stream, or neither is ever dropped.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// #[derive(Default)]
    /// struct Workspace(std::sync::Mutex<Option<DeviceBuffer<u8>>>);
    ///
    /// let stream = Context::auto()?.new_stream()?;
    /// *stream.local::<Workspace>().0.lock().unwrap() = Some(stream.alloc(1024)?);
    /// assert!(stream.clone().local::<Workspace>().0.lock().unwrap().is_some());
    /// assert!(stream.fork()?.local::<Workspace>().0.lock().unwrap().is_none());
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let Locals(values) = &self.0.locals;
        let find = |values: &[Arc<dyn Any + Send + Sync>]| {
            values.iter().find(|value| value.is::<T>())?.clone().downcast().ok()
        };
        if let Some(value) = find(&lock(values)) {
            return value;
        }
        // The caller's code runs under no lock.
        let fresh = Arc::new(T::default());
        let mut values = lock(values);
        find(&values).unwrap_or_else(|| {
            values.push(fresh.clone());
            fresh.clone()
        })
    }
}
