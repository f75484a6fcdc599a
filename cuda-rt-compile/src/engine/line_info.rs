//! Makes the paths in line info relative again.
//!
//! NVRTC joins each relative path to the working directory. An image is cached and shipped, so it
//! must not remember where it happened to be compiled.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::MAIN_SEPARATOR;
use std::{env, iter};

use cuda_rt_ptx::{Edits, File, Outline, quote};
use cuda_rt_sys::nvrtc::{Install, path_as_opened, path_as_written};

use super::Program;
use super::image::Compiled;
use crate::source::{path_literal, tokens};

pub(super) fn remove_working_directory(
    compiled: &mut Compiled,
    program: &Program,
    install: &Install,
) {
    let Ok(directory) = env::current_dir() else { return };
    let mut prefix = directory.to_string_lossy().into_owned();
    if !prefix.ends_with(MAIN_SEPARATOR) {
        prefix.push(MAIN_SEPARATOR);
    }
    let written = absolute_literals(program, &prefix);
    let folders = install.include_dirs().iter();
    let headers: Vec<_> = folders.map(|folder| path_as_opened(&folder.to_string_lossy())).collect();
    let was_absolute = |path: &str| {
        headers.iter().any(|folder| path.starts_with(folder))
            || written.contains(&path_literal(&path_as_written(path)))
    };

    // The folder of each file as the assembler copies it from the PTX, and what it should be.
    let mut folders = HashMap::new();
    let mut edits = Edits::default();
    let ptx = compiled.ptx.trim_end_matches('\0');
    for file in Outline::parse(ptx).map(|outline| outline.files).unwrap_or_default() {
        let File { span, number, path, spelling } = file;
        let wanted = path.strip_prefix(&prefix).filter(|_| !was_absolute(&path)).unwrap_or(&path);
        let wanted = &path_as_written(wanted);
        edits.replace(span, format!(".file\t{number} {}", quote(wanted)));
        let folder =
            |path: &str| path.rsplit_once(['/', '\\']).map_or(".", |split| split.0).to_owned();
        folders.insert(folder(&spelling).into_bytes(), folder(wanted).into_bytes());
    }
    compiled.ptx = edits.apply(&compiled.ptx);
    for section in line_sections(&compiled.cubin).unwrap_or_default() {
        if let Some(section) = compiled.cubin.get_mut(section) {
            rewrite_header(section, &folders);
        }
    }
}

/// The paths below `folder` that the program itself spells out, as string literals.
fn absolute_literals(program: &Program, folder: &str) -> HashSet<String> {
    let literal = path_literal(folder);
    let start = &literal[..literal.len() - 1];
    let texts = program.headers.iter().map(|(_, text)| text).chain([&program.source]);
    let rests = texts.flat_map(|text| text.match_indices(start).map(|(at, _)| &text[at..]));
    let in_texts = rests.filter_map(|rest| Some(tokens(rest).next()?.text.to_owned()));
    in_texts.chain(program.headers.iter().map(|(name, _)| path_literal(name))).collect()
}

/// Where the DWARF line tables are in a 64-bit little-endian ELF file.
fn line_sections(elf: &[u8]) -> Option<Vec<Range<usize>>> {
    const E_SHOFF: usize = 0x28;
    const E_SHENTSIZE: usize = 0x3a;
    const E_SHNUM: usize = 0x3c;
    const E_SHSTRNDX: usize = 0x3e;
    const SH_OFFSET: usize = 0x18;
    const SH_SIZE: usize = 0x20;

    let number = |at: usize, size: usize| {
        let bytes = elf.get(at..)?.get(..size)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let header = |index: usize| Some(number(E_SHOFF, 8)? + index * number(E_SHENTSIZE, 2)?);
    let names = number(header(number(E_SHSTRNDX, 2)?)? + SH_OFFSET, 8)?;
    let mut sections = Vec::new();
    for index in 0..number(E_SHNUM, 2)? {
        let header = header(index)?;
        let name = elf.get(names + number(header, 4)?..)?.split(|&byte| byte == 0).next()?;
        if name.ends_with(b".debug_line") {
            let start = number(header + SH_OFFSET, 8)?;
            sections.push(start..start + number(header + SH_SIZE, 8)?);
        }
    }
    Some(sections)
}

/// Edits the header of a line table of DWARF 2 or 3, which lay it out alike.
/// Nothing may move, so it keeps its length.
fn rewrite_header(table: &mut [u8], replacements: &HashMap<Vec<u8>, Vec<u8>>) -> Option<()> {
    const VERSION: Range<usize> = 4..6;
    const OPCODE_BASE: usize = 14;

    if !matches!(table.get(VERSION)?, [2 | 3, 0]) {
        return None;
    }
    let start = OPCODE_BASE + usize::from(*table.get(OPCODE_BASE)?);
    let lists = table.get_mut(start..)?;
    let folders = lists.split(|&byte| byte == 0).take_while(|folder| !folder.is_empty());
    let (folders, files) = lists.split_at_mut_checked(folders.map(|f| f.len() + 1).sum())?;
    replace_folders(folders, replacements);
    forget_times_and_sizes(files.get_mut(1..)?)
}

/// The bytes saved become one more folder, which no file refers to.
fn replace_folders(folders: &mut [u8], replacements: &HashMap<Vec<u8>, Vec<u8>>) {
    let mut list = Vec::new();
    for folder in folders.split(|&byte| byte == 0).filter(|folder| !folder.is_empty()) {
        let replacement = replacements.get(folder).filter(|replacement| !replacement.is_empty());
        list.extend(replacement.map_or(folder, Vec::as_slice));
        list.push(0);
    }
    match folders.len().checked_sub(list.len()) {
        None => return,
        Some(0) => {}
        // Too little for an entry: end the last one in a slash instead.
        Some(1) => list.insert(list.len() - 1, b'/'),
        Some(spare) => list.extend(iter::repeat_n(b'.', spare - 1).chain([0])),
    }
    folders.copy_from_slice(&list);
}

/// They are those of whatever file was in the working directory. Once it was edited, a profiler
/// would refuse to show it for the cached kernel.
fn forget_times_and_sizes(mut files: &mut [u8]) -> Option<()> {
    /// In LEB128, the bit that says that a number goes on.
    const MORE: u8 = 0x80;

    while *files.first()? != 0 {
        files.split_off_mut(..=files.iter().position(|&byte| byte == 0)?)?;
        let mut number = || files.split_off_mut(..=files.iter().position(|byte| byte & MORE == 0)?);
        let _folder = number()?;
        let time = number()?;
        let size = number()?;
        time.iter_mut().chain(size).for_each(|byte| *byte &= MORE);
    }
    Some(())
}
