//! Adds launches to a profile: a simulator's own, or the one that the process writes as it exits.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::{Counts, KernelProfile, LineProfile, Place, Profile};
use crate::machine::Kernel;

/// The file that `CUDA_RT_SIM_PROFILE` names, and what all simulators have recorded for it.
static FOR_FILE: OnceLock<(PathBuf, Recorder)> = OnceLock::new();

#[derive(Debug, Default)]
pub(crate) struct Recorder(Mutex<Profile>);

impl Recorder {
    fn lock(&self) -> MutexGuard<'_, Profile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn profile(&self) -> Profile {
        self.lock().clone()
    }

    /// Adds a launch, which has `counts` for each instruction, here and to any file's profile.
    pub(crate) fn record(&self, kernel: &Kernel, occupancy: f64, counts: &[Counts]) {
        let mut lines = BTreeMap::<_, Counts>::new();
        for (place, &counts) in kernel.places().zip(counts).filter(|(_, it)| it.instructions > 0) {
            *lines.entry(place).or_default() += counts;
        }
        let lines: Vec<_> =
            lines.into_iter().map(|((file, number), it)| ((file.to_owned(), number), it)).collect();
        for recorder in [self].into_iter().chain(FOR_FILE.get().map(|(_, recorder)| recorder)) {
            recorder.add(kernel, occupancy, &lines);
        }
    }

    fn add(&self, kernel: &Kernel, occupancy: f64, lines: &[(Place, Counts)]) {
        let name = kernel.shown_name();
        let source = kernel.source.get().cloned().unwrap_or_default();
        let kernels = &mut self.lock().kernels;
        let known = kernels.iter().position(|it| it.name == name && it.source == source);
        let index = known.unwrap_or_else(|| {
            let usage = kernel.usage();
            kernels.push(KernelProfile {
                name,
                launches: 0,
                registers: usage.map(|usage| usage.registers),
                spill_bytes: usage.map(|usage| usage.spill_bytes),
                occupancy,
                lines: Vec::new(),
                source,
            });
            kernels.len() - 1
        });
        let profile = &mut kernels[index];
        profile.launches += 1;
        profile.occupancy = profile.occupancy.min(occupancy);
        for &((ref file, number), counts) in lines {
            match profile.lines.binary_search_by_key(&(file, number), |it| (&it.file, it.number)) {
                Ok(index) => profile.lines[index].counts += counts,
                Err(index) => {
                    profile.lines.insert(index, LineProfile { file: file.clone(), number, counts });
                }
            }
        }
    }
}

/// Has the process write its profile to `path` as it exits. The first path that is given stays.
///
/// Contexts often live until then, so no destructor could do it.
pub(crate) fn record_for_file(path: &Path) -> io::Result<()> {
    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> c_int;
    }

    // A bad path is refused before the program has run, and an older profile lasts until then.
    OpenOptions::new().create(true).append(true).open(path)?;
    if FOR_FILE.set((path::absolute(path)?, Recorder::default())).is_ok() {
        atexit(write_file);
    }
    Ok(())
}

extern "C" fn write_file() {
    let Some((path, recorder)) = FOR_FILE.get() else { return };
    let profile = recorder.profile();
    let is_page = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("html") || it == "htm");
    let text = if is_page { profile.to_html() } else { profile.to_string() };
    if let Err(error) = fs::write(path, text) {
        let path = path.display();
        // There is nobody left to tell of a closed stderr.
        let _ = writeln!(io::stderr(), "cuda-rt: could not write the profile to {path}: {error}");
    }
}
