//! Writes out what was compiled and what came of it, when `CUDA_RT_DUMP` names a folder.

use std::borrow::Borrow;
use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

use super::{Depth, Error, Image, Program, Target, key};

/// `program` is called only if there is a folder.
pub(crate) fn dump<P: Borrow<Program>>(
    program: impl FnOnce() -> Option<P>,
    target: &Target,
    result: Result<&Image, &Error>,
) {
    let Some(folder) = env::var_os("CUDA_RT_DUMP").filter(|folder| !folder.is_empty()) else {
        return;
    };
    let Some(program) = program() else { return };
    let program = program.borrow();
    let key = key::in_process(program, target, Depth::Code);
    let name = program.name.chars().take(80).map(|c| if c.is_alphanumeric() { c } else { '_' });
    let stem = format!("{}-{}-{:08x}", name.collect::<String>(), target.arch(), key as u32);
    let folder = Path::new(&folder);
    if let Err(error) = write(folder, &stem, program, result) {
        let _ = writeln!(io::stderr(), "cuda-rt: cannot dump to {}: {error}", folder.display());
    }
}

fn write(
    folder: &Path,
    stem: &str,
    program: &Program,
    result: Result<&Image, &Error>,
) -> io::Result<()> {
    let file = |extension| folder.join(format!("{stem}.{extension}"));
    fs::create_dir_all(folder)?;
    fs::write(file("cu"), program.listing())?;
    match result {
        Ok(image) => {
            fs::write(file("ptx"), image.ptx())?;
            image.cubin().map_or(Ok(()), |cubin| fs::write(file("cubin"), cubin))?;
            fs::write(file("log"), image.log())
        }
        Err(Error::Compile { log, .. }) => fs::write(file("log"), log),
        Err(error) => fs::write(file("log"), error.to_string()),
    }
}
