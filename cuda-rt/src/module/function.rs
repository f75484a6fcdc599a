//! One kernel of a loaded module.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use cuda_rt_sys::driver::*;

use super::{Module, c_name};
use crate::Context;
use crate::context::{Loaded, Signature};
use crate::error::Result;
use crate::raw::out;

/// A kernel that is loaded into a context. It keeps its module loaded.
#[derive(Clone)]
pub struct Function {
    pub(crate) context: Context,
    pub(crate) loaded: Arc<Loaded>,
}

impl Module {
    /// The kernel with this symbol name.
    pub(crate) fn load_function(&self, symbol: &str, signature: Signature) -> Result<Function> {
        let name = c_name(symbol)?;
        let kernel = signature.name.clone();
        let loaded = self.context.call(format_args!("load the kernel `{kernel}`"), |d| {
            // SAFETY: the module is loaded, and the pointers are valid.
            let raw = out(|raw| unsafe { d.cuModuleGetFunction(raw, self.raw, name.as_ptr()) })?;
            // SAFETY: as above.
            let get = |which| out(|value| unsafe { d.cuFuncGetAttribute(value, which, raw) });
            let mut cluster = [0; 3];
            if self.context.limits().clusters {
                cluster = [
                    get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
                    get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
                    get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
                ];
            }
            Ok(Loaded {
                raw,
                cluster: (cluster != [0; 3]).then(|| cluster.map(|n| n.unsigned_abs().max(1))),
                can_await_previous: get(CU_FUNC_ATTRIBUTE_PTX_VERSION)? >= 90,
                module: self.resource.clone(),
                raw_module: self.raw,
                signature,
                max_threads: get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?.unsigned_abs(),
                static_shared_bytes: get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?.unsigned_abs(),
                allowed_shared_bytes: AtomicU32::new(
                    get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?.unsigned_abs(),
                ),
            })
        })?;
        Ok(Function { context: self.context.clone(), loaded: Arc::new(loaded) })
    }
}

impl Loaded {
    #[inline]
    pub(crate) fn allowed_shared_bytes(&self) -> u32 {
        self.allowed_shared_bytes.load(Ordering::Acquire)
    }

    /// Opts in to large shared memory, if `bytes` of it need that.
    #[inline]
    pub(crate) fn allow_shared_bytes(&self, context: &Context, bytes: u32) -> Result<()> {
        if bytes <= self.allowed_shared_bytes() {
            return Ok(());
        }
        // Asking for all there is means that threads which race here never lower the limit.
        let most = context.limits().dynamic_shared_bytes(self.static_shared_bytes);
        let which = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        self.set_attribute(context, "allow more shared memory for", which, most as i32)?;
        self.allowed_shared_bytes.store(most, Ordering::Release);
        Ok(())
    }
}

impl Function {
    /// The kernel's name.
    #[doc(alias = "cuFuncGetName")]
    pub fn name(&self) -> &str {
        &self.loaded.signature.name
    }

    /// The module that the kernel is in.
    #[doc(alias = "cuFuncGetModule")]
    pub fn module(&self) -> Module {
        let Loaded { raw_module, module, signature, .. } = &*self.loaded;
        // Only the context's cache has no keeper, and that holds the `#[kernel]` functions.
        let has_safe_launches = module.keeper().is_none() || signature.options.checked;
        Module {
            context: self.context.clone(),
            raw: *raw_module,
            resource: module.clone(),
            has_safe_launches,
        }
    }

    /// The context that the kernel is loaded into.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function")
            .field("name", &self.name())
            .field("context", &self.context)
            .finish()
    }
}
