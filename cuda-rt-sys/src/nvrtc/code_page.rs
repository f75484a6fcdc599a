//! NVRTC for Windows reads paths in the system's code page, and not as UTF-8.

#[cfg(not(windows))]
use self::elsewhere::*;
#[cfg(windows)]
use self::windows::*;

/// An option as NVRTC has to be given it.
pub(super) fn option_bytes(option: &str) -> Vec<u8> {
    const TAKE_A_PATH: [&str; 4] = ["-I", "--include-path=", "-include=", "--pre-include="];
    let with_path = TAKE_A_PATH.iter().find_map(|name| Some((name, option.strip_prefix(name)?)));
    let encoded =
        with_path.and_then(|(name, path)| encode(&format!("{name}{}", path_as_opened(path))));
    encoded.unwrap_or_else(|| option.into())
}

/// The spelling by which NVRTC opens a path that an option names.
pub fn path_as_opened(path: &str) -> String {
    let short = if encode(path).is_none() { short_path(path) } else { None };
    short.unwrap_or_else(|| path.into())
}

/// What a `#line` said, given the path that line info has for it.
pub fn path_as_written(path: &str) -> String {
    encode(path).and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| path.into())
}

#[cfg(not(windows))]
mod elsewhere {
    pub(crate) fn short_path(_: &str) -> Option<String> {
        None
    }

    pub(crate) fn encode(text: &str) -> Option<Vec<u8>> {
        Some(text.into())
    }
}

#[cfg(windows)]
mod windows {
    use std::ptr::{null, null_mut};

    use windows_sys::Win32::Globalization::{
        CP_ACP, CP_UTF8, GetACP, WC_NO_BEST_FIT_CHARS, WideCharToMultiByte,
    };
    use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

    /// `text` in the system's code page, unless that lacks one of its characters.
    pub(crate) fn encode(text: &str) -> Option<Vec<u8>> {
        // SAFETY: the call takes no argument.
        if text.is_ascii() || unsafe { GetACP() } == CP_UTF8 {
            return Some(text.into());
        }
        let wide: Vec<_> = text.encode_utf16().collect();
        let mut bytes = vec![0; 2 * wide.len()];
        let mut is_lossy = 0;
        // SAFETY: both buffers have the lengths given.
        let len = unsafe {
            WideCharToMultiByte(
                CP_ACP,
                WC_NO_BEST_FIT_CHARS,
                wide.as_ptr(),
                wide.len().try_into().ok()?,
                bytes.as_mut_ptr(),
                bytes.len().try_into().ok()?,
                null(),
                &mut is_lossy,
            )
        };
        bytes.truncate(len as usize);
        (len > 0 && is_lossy == 0).then_some(bytes)
    }

    /// The path by the 8.3 names of its parts, where the volume keeps those.
    pub(crate) fn short_path(path: &str) -> Option<String> {
        let long: Vec<_> = path.encode_utf16().chain([0]).collect();
        // SAFETY: the path ends in a NUL, and with no buffer the call only gives the size.
        let size = unsafe { GetShortPathNameW(long.as_ptr(), null_mut(), 0) };
        let mut short = vec![0; size as usize];
        // SAFETY: the buffer has that size.
        let len = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), size) };
        String::from_utf16(short.get(..len as usize).filter(|_| len > 0)?).ok()
    }
}
