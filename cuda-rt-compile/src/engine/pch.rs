//! Precompiled headers, which spare each kernel after the first the parsing of CUB and its like.
//!
//! NVRTC precompiles only the `#include` lines at the very top of a program, above any `#line`,
//! so a program's includes of NVIDIA's headers are repeated there. The result is good only in the
//! process that made it. Its file is therefore unlinked at once and reached through `/proc`, where
//! no other user can read it and no crash can leave it behind.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cuda_rt_sys::nvrtc::{Job, Library};

use super::invoke::MAIN_FILE;
use super::{Cache, stand_ins};
use crate::source::{MAX_INCLUDE_DEPTH, directives};

/// How many are kept, at a few hundred MiB each.
const KEPT: usize = 3;

/// The first declaration ends what is precompiled.
const STOP: &str = "namespace cuda_rt {}\n";

/// A precompiled header, which exists while this is held.
pub(super) struct Precompiled {
    file: File,
}

/// Everything that must be equal for a precompiled header to fit.
#[derive(PartialEq)]
struct Recipe {
    nvrtc: (u32, u32),
    text: String,
    options: Vec<String>,
}

type MadeOnce = Arc<OnceLock<Option<Arc<Precompiled>>>>;

impl Precompiled {
    /// Changes `preamble` and `options` to use a precompiled header, if the program gains by one.
    pub(super) fn apply(
        library: &Library,
        source: &str,
        headers: &[(&str, &str)],
        preamble: &mut String,
        options: &mut Vec<String>,
    ) -> Option<Arc<Self>> {
        let shadows = |name| stand_ins::HEADERS.iter().any(|stand_in| stand_in.0 == name);
        if !cfg!(target_os = "linux")
            || library.version() < (12, 8)
            || headers.iter().any(|h| shadows(h.0))
        {
            return None;
        }
        let includes = movable_includes(source, headers);
        if !includes.iter().any(|name| is_slow(name)) {
            return None;
        }
        let lines: String = includes.iter().map(|name| format!("#include <{name}>\n")).collect();
        let (shared_options, defines) = split_off_defines(options);
        let text = format!("{preamble}{lines}{STOP}");
        let recipe = Recipe { nvrtc: library.version(), text, options: shared_options };
        let text = recipe.text.clone();
        let shared_options = recipe.options.clone();
        let precompiled = header_for(recipe)
            .get_or_init(|| Self::create(library, &text, &shared_options))
            .clone()?;

        *preamble = text + &defines;
        *options = shared_options;
        options
            .extend([format!("--use-pch={}", precompiled.path()), "--pch-messages=false".into()]);
        Some(precompiled)
    }

    fn create(library: &Library, text: &str, options: &[String]) -> Option<Arc<Self>> {
        let path = Cache::open().ok()?.scratch_path();
        let mut options = options.to_vec();
        options.extend([format!("--create-pch={}", path.to_str()?), "--pch-messages=false".into()]);
        let headers = stand_ins::HEADERS;
        let job = Job {
            name: MAIN_FILE,
            source: text,
            headers,
            options: &options,
            name_expressions: &[],
        };
        let accepted = library.compile(&job).is_ok_and(|output| output.accepted);
        let file = File::open(&path);
        let _ = fs::remove_file(&path);
        let precompiled = Self { file: file.ok()? };
        (accepted && fs::exists(precompiled.path()).ok()?).then(|| Arc::new(precompiled))
    }

    fn path(&self) -> String {
        #[cfg(unix)]
        return format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file));
        #[cfg(not(unix))]
        unreachable!("{:?} was made on a system without /proc", self.file)
    }
}

fn header_for(recipe: Recipe) -> MadeOnce {
    static RECENT: Mutex<VecDeque<(Recipe, MadeOnce)>> = Mutex::new(VecDeque::new());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let known = recent.iter().position(|(known, _)| *known == recipe);
    let header =
        known.and_then(|index| recent.remove(index)).map(|(_, header)| header).unwrap_or_default();
    recent.truncate(KEPT - 1);
    recent.push_front((recipe, Arc::clone(&header)));
    header
}

/// Whether a header takes about a second to parse.
fn is_slow(name: &str) -> bool {
    let quick = ["cuda/std/limits", "cuda/std/climits", "cuda/std/cfloat", "cuda/std/cstdint"];
    let slow = ["cub/", "thrust/", "cuda/", "cooperative_groups"];
    stand_ins::FROM_CCCL.contains(&name)
        || ["complex", "iterator"].contains(&name)
        || (slow.iter().any(|prefix| name.starts_with(prefix)) && !quick.contains(&name))
}

/// Whether NVIDIA's headers might take a macro of this name as a setting.
fn is_setting(name: &str) -> bool {
    let prefixes = ["_", "CCCL", "CUB_", "CUDA", "LIBCUDACXX", "NV", "THRUST_"];
    (prefixes.iter().any(|prefix| name.starts_with(prefix)) && !name.starts_with("CUDA_RT_"))
        || ["NDEBUG", "assert", "printf"].contains(&name)
}

/// The includes of NVIDIA's and the standard headers that would mean the same at the top: those
/// under no condition, and before any setting.
fn movable_includes<'a>(source: &'a str, headers: &[(&'a str, &'a str)]) -> Vec<&'a str> {
    let unread = headers.iter().map(|&(name, text)| (name, Some(text))).collect();
    let mut scan = Scan { unread, found: Vec::new() };
    scan.read(source, false, 0);
    scan.found
}

struct Scan<'a> {
    /// The program's own headers, with the text of those not yet met.
    unread: HashMap<&'a str, Option<&'a str>>,
    found: Vec<&'a str>,
}

impl<'a> Scan<'a> {
    /// Returns `None` where the scan must end.
    fn read(&mut self, text: &'a str, conditional: bool, depth: usize) -> Option<()> {
        let mut all: Vec<_> = directives(text).filter(|d| d.keyword() != "line").collect();
        // An include guard is no condition, until its `#else` or its end.
        let mut guards = 0;
        if let [test, define, ..] = &all[..]
            && depth > 0
            && (test.keyword(), define.keyword()) == ("ifndef", "define")
            && test.operand() == define.operand()
            && !is_setting(define.operand().trim_start_matches('_'))
        {
            all.drain(..2);
            guards = 1;
        }
        for directive in all {
            if directive.depth == 0 || (directive.depth == 1 && directive.starts_alternative()) {
                guards = 0;
            }
            let conditional = conditional || directive.depth > guards;
            match directive.keyword() {
                "define" | "undef" if is_setting(directive.operand()) => return None,
                "include" => {
                    let name = directive.header().filter(|_| depth < MAX_INCLUDE_DEPTH)?;
                    match self.unread.get_mut(name).map(Option::take) {
                        Some(Some(text)) => self.read(text, conditional, depth + 1)?,
                        None if !conditional && !self.found.contains(&name) => {
                            self.found.push(name)
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        Some(())
    }
}

/// Takes out the `-D` options that are the program's own business, as `#define` lines, so that
/// programs that differ only in those share a precompiled header.
fn split_off_defines(options: &[String]) -> (Vec<String>, String) {
    let undefines = options.iter().any(|o| o.starts_with("-U") || o.starts_with("--undefine"));
    let mut shared = Vec::new();
    let mut defines = String::new();
    for option in options {
        let definition = option.strip_prefix("-D").unwrap_or("");
        let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
        let is_plain =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_.:-+ ".contains(c));
        if name.is_empty()
            || undefines
            || is_setting(name.trim())
            || !is_plain(name)
            || !is_plain(value)
        {
            shared.push(option.clone());
        } else {
            defines += &format!("#define {name} {value}\n");
        }
    }
    (shared, defines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_move_only_where_their_meaning_stays() {
        let headers = [
            (
                "guarded.h",
                "#line 1 \"g.h\"\n#ifndef G_H\n#define G_H\n#include <b>\n#include <guarded.h>\n#endif",
            ),
            ("optional.h", "#include <no>\n"),
            ("setting.h", "#ifndef NDEBUG\n#define NDEBUG\n#endif\n"),
        ];
        let source = "#define N 4\n#include <a>\n#include <guarded.h>\n\
                      #if N > 8\n#include <no>\n#include <optional.h>\n#endif\n\
                      #include <c>\n#include <a>\n#include <setting.h>\n#include <no>\n";
        assert_eq!(movable_includes(source, &headers), ["a", "b", "c"]);
    }

    #[test]
    fn settings_stay_options_and_other_defines_become_text() {
        let options = ["-DN=4", "-DNDEBUG", "-w", "-DON", "-DS=\"a\""].map(String::from);
        let (shared, defines) = split_off_defines(&options);
        assert_eq!(shared, ["-DNDEBUG", "-w", "-DS=\"a\""]);
        assert_eq!(defines, "#define N 4\n#define ON 1\n");
    }
}
