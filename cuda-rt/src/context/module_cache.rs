//! The modules and kernels that a context has loaded for `#[kernel]` functions. They go with it.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock};

use cuda_rt_compile::Image;
use cuda_rt_sys::driver::CUmodule;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Loaded;
use crate::error::Result;
use crate::order::Resource;
use crate::sync::lock;

const BUCKETS: usize = 512;

pub(crate) struct ModuleCache {
    /// A hash table that only grows, so that a launch reads it with no lock and no write.
    kernels: Box<[Link; BUCKETS]>,
    /// By the address of the image, which its entry keeps from being reused.
    modules: Mutex<FxHashMap<usize, Arc<CachedModule>>>,
}

type Link = OnceLock<Box<Node>>;

struct Node {
    key: usize,
    kernel: Arc<Loaded>,
    next: Link,
}

type RawModule = (CUmodule, Arc<Resource>);

struct CachedModule {
    _image: Arc<Image>,
    /// Locked during the load, so that other threads wait for it. A refusal is kept, so that all
    /// kernels and variables of a unit go on to the same next image.
    loaded: Mutex<Option<Result<RawModule>>>,
}

impl Default for ModuleCache {
    fn default() -> Self {
        Self { kernels: Box::new([const { Link::new() }; BUCKETS]), modules: Mutex::default() }
    }
}

impl ModuleCache {
    /// The one module for `image`. If there is none yet, `load` makes it.
    pub(crate) fn module(
        &self,
        image: &Arc<Image>,
        load: impl FnOnce() -> Result<RawModule>,
    ) -> Result<RawModule> {
        let fresh = || Arc::new(CachedModule { _image: image.clone(), loaded: Mutex::default() });
        let key = Arc::as_ptr(image).addr();
        let cached = lock(&self.modules).entry(key).or_insert_with(fresh).clone();

        let mut loaded = lock(&cached.loaded);
        if let Some(outcome) = &*loaded {
            return outcome.clone();
        }
        match load() {
            Err(error) if !error.is_refused_image() => Err(error),
            outcome => loaded.insert(outcome).clone(),
        }
    }

    /// The kernel that `key`, the address of a static description, stands for. On a miss, `load`
    /// finds it in a [`ModuleCache::module`], under no lock.
    #[inline]
    pub(crate) fn kernel(
        &self,
        key: usize,
        load: impl Fn() -> Result<Arc<Loaded>> + Copy,
    ) -> Result<&Arc<Loaded>> {
        let mut link = &self.kernels[FxBuildHasher.hash_one(key) as usize % BUCKETS];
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
fn append(link: &Link, key: usize, load: impl Fn() -> Result<Arc<Loaded>>) -> Result<()> {
    // If another thread got there first, the search goes on from its node.
    let _ = link.set(Box::new(Node { key, kernel: load()?, next: Link::new() }));
    Ok(())
}
