//! Linking separately compiled device code.

use std::ptr::null_mut;

use cuda_rt_sys::driver::*;

use super::image::Code;
use super::{JitOptions, JitReport, c_name};
use crate::Context;
use crate::error::{Error, Result};
use crate::raw::{Owned, out};

impl Context {
    /// Links named inputs into a cubin for [`Context::load_module`].
    ///
    /// Each is PTX, or relocatable code (`-rdc=true`) as a cubin, a fatbin, a host object or an
    /// archive. The names appear in errors.
    ///
    /// ```no_run
    /// # use cuda_rt::module::JitOptions;
    /// # use cuda_rt::Context;
    /// let context = Context::new(0)?;
    /// let (main, helpers) = (std::fs::read("main.ptx")?, std::fs::read("libhelpers.a")?);
    /// let inputs = [("main.ptx", &main), ("libhelpers.a", &helpers)];
    /// let (cubin, _report) = unsafe { context.link(inputs, &JitOptions::new())? };
    /// let (module, _report) = unsafe { context.load_module(cubin, &JitOptions::new())? };
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Safety
    /// Each binary must be as a compiler made it, since the driver trusts the offsets inside.
    #[doc(alias(
        "cuLinkCreate",
        "cuLinkAddData",
        "cuLinkAddFile",
        "cuLinkComplete",
        "cuLinkDestroy"
    ))]
    pub unsafe fn link(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
        options: &JitOptions,
    ) -> Result<(Vec<u8>, JitReport)> {
        let mut checked = Vec::new();
        let mut names = Vec::new();
        for (name, bytes) in inputs {
            let name = name.as_ref();
            let refuse = |reason| Error::invalid(format_args!("could not link `{name}`: {reason}"));
            checked.push((c_name(name)?, Code::new(bytes.as_ref()).map_err(refuse)?));
            names.push(format!("`{name}`"));
        }
        if checked.is_empty() {
            return Err(Error::invalid("could not link: there are no inputs"));
        }
        // SAFETY: the inputs have the lengths given. The link, which writes to the options' logs and
        // owns the cubin, is destroyed on return, after the cubin is copied.
        self.jit(&format!("link {}", names.join(", ")), options, |driver, raw| unsafe {
            let (count, names, values) = raw.as_arguments();
            let create = |d: &Driver, link| d.cuLinkCreate_v2(count, names, values, link);
            let link = Owned::create(self.raw_context(), create, Driver::cuLinkDestroy)?;
            for (name, code) in &checked {
                let kind = code.kind;
                let bytes = code.as_bytes();
                let name = name.as_ptr();
                let data = bytes.as_ptr().cast_mut().cast();
                let len = bytes.len();
                driver.cuLinkAddData_v2(
                    link.raw,
                    kind,
                    data,
                    len,
                    name,
                    0,
                    null_mut(),
                    null_mut(),
                )?;
            }
            let mut cubin = null_mut();
            let len = out(|len| driver.cuLinkComplete(link.raw, &mut cubin, len))?;
            Ok(std::slice::from_raw_parts(cubin.cast::<u8>(), len).to_vec())
        })
    }
}
