//! The modules and kernels that a context has loaded for `#[kernel]` functions. They go with it.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock};

use cuda_rt_compile::Image;
use cuda_rt_sys::driver::CUmodule;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Function, Loaded, Module, load};
use crate::Context;
use crate::error::Result;
use crate::handle::lock;
use crate::order::Resource;

const BUCKETS: usize = 512;

pub(crate) struct ModuleCache {
    /// A hash table that only grows, so that a launch reads it with no lock and no write.
    kernels: Box<[Link; BUCKETS]>,
    /// By the address of the image, which the slot keeps from being reused.
    modules: Mutex<FxHashMap<usize, Arc<Slot>>>,
}

type Link = OnceLock<Box<Node>>;

struct Node {
    key: usize,
    kernel: Arc<Loaded>,
    next: Link,
}

struct Slot {
    image: Arc<Image>,
    /// Locked during the load, so that other threads wait for it.
    loaded: Mutex<Option<(CUmodule, Arc<Resource>)>>,
}

impl Default for ModuleCache {
    fn default() -> Self {
        Self { kernels: Box::new([const { Link::new() }; BUCKETS]), modules: Mutex::default() }
    }
}

impl Context {
    /// This context's one module for `image`, which is loaded now if need be.
    pub(crate) fn cached_module(&self, image: &Arc<Image>) -> Result<Module> {
        let fresh = || Arc::new(Slot { image: image.clone(), loaded: Mutex::default() });
        let key = Arc::as_ptr(image).addr();
        let slot = lock(&self.modules().modules).entry(key).or_insert_with(fresh).clone();

        let mut loaded = lock(&slot.loaded);
        let (raw, resource) = match &*loaded {
            Some(loaded) => loaded.clone(),
            None => {
                let module = load(self, &slot.image)?;
                loaded.insert((module.raw, Resource::cached(self, module))).clone()
            }
        };
        Ok(Module { context: self.clone(), raw, resource })
    }

    /// The kernel that `key`, the address of a static description, stands for. On a miss, `load`
    /// finds it in a [`Context::cached_module`], under no lock.
    #[inline]
    pub(crate) fn cached_kernel(
        &self,
        key: usize,
        load: impl Fn() -> Result<Function> + Copy,
    ) -> Result<&Arc<Loaded>> {
        let mut link = &self.modules().kernels[FxBuildHasher.hash_one(key) as usize % BUCKETS];
        loop {
            match link.get() {
                Some(node) if node.key == key => return Ok(&node.kernel),
                Some(node) => link = &node.next,
                None => append(link, key, load)?,
            }
        }
    }
}

#[cold]
#[inline(never)]
fn append(link: &Link, key: usize, load: impl Fn() -> Result<Function>) -> Result<()> {
    // If another thread got there first, the search goes on from its node.
    let _ = link.set(Box::new(Node { key, kernel: load()?.loaded, next: Link::new() }));
    Ok(())
}
