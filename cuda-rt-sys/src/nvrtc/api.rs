//! The part of `nvrtc.h` that is used, as one list.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// `nvrtcResult`, kept as a number so that values of later releases survive.
pub(super) type Status = c_uint;
/// `nvrtcProgram`.
pub(super) type Handle = *mut Opaque;

pub(super) type FlowCallback = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

#[repr(C)]
pub(super) struct Opaque(c_void);

pub(super) const NVRTC_SUCCESS: Status = 0;
pub(super) const NVRTC_ERROR_INVALID_OPTION: Status = 5;
pub(super) const NVRTC_ERROR_COMPILATION: Status = 6;

macro_rules! functions {
    (
        required { $(fn $name:ident($($param:ident: $type:ty),*) -> $result:ty;)* }
        optional { $(fn $new_name:ident($($new_param:ident: $new_type:ty),*) -> $new_result:ty;)* }
    ) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $(pub(super) $name: unsafe extern "C" fn($($param: $type),*) -> $result,)*
            $(pub(super) $new_name: Option<unsafe extern "C" fn($($new_param: $new_type),*) -> $new_result>,)*
        }

        impl Api {
            /// # Safety
            ///
            /// `library` must be NVRTC, and stay loaded while the table is used.
            pub(super) unsafe fn load(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: a test checks each prototype against NVRTC's header.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)*
                        $($new_name: library.get(stringify!($new_name)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }

        /// Each function's name, result and parameter types.
        #[cfg(all(test, unix))]
        const PROTOTYPES: &[(&str, &str, &[&str])] = &[
            $((stringify!($name), stringify!($result), &[$(stringify!($type)),*]),)*
            $((stringify!($new_name), stringify!($new_result), &[$(stringify!($new_type)),*]),)*
        ];
    };
}

functions! {
    required {
        fn nvrtcVersion(major: *mut c_int, minor: *mut c_int) -> Status;
        fn nvrtcGetErrorString(status: Status) -> *const c_char;
        fn nvrtcGetNumSupportedArchs(count: *mut c_int) -> Status;
        fn nvrtcGetSupportedArchs(archs: *mut c_int) -> Status;
        fn nvrtcCreateProgram(
            program: *mut Handle,
            source: *const c_char,
            name: *const c_char,
            header_count: c_int,
            headers: *const *const c_char,
            header_names: *const *const c_char
        ) -> Status;
        fn nvrtcDestroyProgram(program: *mut Handle) -> Status;
        fn nvrtcAddNameExpression(program: Handle, expression: *const c_char) -> Status;
        fn nvrtcCompileProgram(program: Handle, count: c_int, options: *const *const c_char) -> Status;
        fn nvrtcGetLoweredName(program: Handle, expression: *const c_char, name: *mut *const c_char) -> Status;
        fn nvrtcGetProgramLogSize(program: Handle, size: *mut usize) -> Status;
        fn nvrtcGetProgramLog(program: Handle, log: *mut c_char) -> Status;
        fn nvrtcGetPTXSize(program: Handle, size: *mut usize) -> Status;
        fn nvrtcGetPTX(program: Handle, ptx: *mut c_char) -> Status;
        fn nvrtcGetCUBINSize(program: Handle, size: *mut usize) -> Status;
        fn nvrtcGetCUBIN(program: Handle, cubin: *mut c_char) -> Status;
    }
    optional {
        fn nvrtcSetFlowCallback(program: Handle, callback: FlowCallback, payload: *mut c_void) -> Status;
        fn nvrtcSetPCHHeapSize(size: usize) -> Status;
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    fn c_type(rust: &str) -> String {
        if let Some(pointee) = rust.strip_prefix("*mut ") {
            return format!("{} *", c_type(pointee));
        }
        if let Some(pointee) = rust.strip_prefix("*const ") {
            return format!("{} const *", c_type(pointee));
        }
        match rust {
            "Status" => "nvrtcResult",
            "Handle" => "nvrtcProgram",
            "FlowCallback" => "int (*)(void *, void *)",
            "usize" => "size_t",
            other => other.trim_start_matches("c_"),
        }
        .to_owned()
    }

    #[test]
    fn the_list_agrees_with_the_header() {
        let mut c = format!(
            "#include <nvrtc.h>\n\
             _Static_assert(sizeof(nvrtcResult) == {}, \"size\");\n\
             _Static_assert(NVRTC_SUCCESS == {NVRTC_SUCCESS}, \"success\");\n\
             _Static_assert(NVRTC_ERROR_INVALID_OPTION == {NVRTC_ERROR_INVALID_OPTION}, \"option\");\n\
             _Static_assert(NVRTC_ERROR_COMPILATION == {NVRTC_ERROR_COMPILATION}, \"compile\");\n",
            size_of::<Status>()
        );
        let install = crate::nvrtc::find(crate::nvrtc::Needs::of_driver(None)).unwrap();
        let is_old = install.load().unwrap().version() < (12, 8);
        let newer = ["nvrtcSetFlowCallback", "nvrtcSetPCHHeapSize"];
        let declared = PROTOTYPES.iter().filter(|(name, ..)| !is_old || !newer.contains(name));
        for (name, result, params) in declared {
            let params: Vec<_> = params.iter().map(|param| c_type(param)).collect();
            let pointer = format!("{} (*)({})", c_type(result), params.join(", "));
            c += &format!(
                "_Static_assert(_Generic({name}, {pointer}: 1, default: 0), \"{name}\");\n"
            );
        }
        let mut compiler = Command::new("cc")
            .args(["-fsyntax-only", "-xc", "-"])
            .args(install.include_dirs().iter().map(|dir| format!("-I{}", dir.display())))
            .stdin(Stdio::piped())
            .spawn()
            .expect("this test needs a C compiler");
        compiler.stdin.take().unwrap().write_all(c.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "{c}");
    }
}
