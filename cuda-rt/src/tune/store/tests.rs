use std::thread;

use super::super::{Tuner, fingerprint};
use super::*;
use crate::compile::KernelSource;

/// As version 1 wrote it. Neither may ever change.
const VERSION_1: &str = include_str!("version-1.txt");
const VERSION_1_NAME: &str = "scale_rows-7359e8e25dbd323e3e026b0519e62c84.txt";

fn subject() -> Subject<'static> {
    let source = KernelSource::new("__global__ void scale(float a) {}").define("TILE", 8);
    let kernel = source.option("--use_fast_math").kernel::<(f32,)>("scale").unwrap();
    let tuner =
        Tuner::new("").candidate("narrow", [], ()).candidate("wide", [(*kernel).clone()], ());
    Subject {
        tuner: "scale rows",
        candidates: fingerprint(&tuner.candidates),
        device: "NVIDIA H200, sm_90, 132 multiprocessors".into(),
        problem: &[4096, 512],
    }
}

fn contents(folder: &Path) -> Vec<String> {
    let read = |file: io::Result<fs::DirEntry>| fs::read_to_string(file.unwrap().path()).unwrap();
    let mut texts: Vec<_> = fs::read_dir(folder).unwrap().map(read).collect();
    texts.sort();
    texts
}

#[test]
fn a_version_1_file_is_found_and_read_with_any_line_ends() {
    let folder = tempfile::tempdir().unwrap();
    let from_windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    for text in [VERSION_1, VERSION_1.trim_end(), &from_windows] {
        fs::write(folder.path().join(VERSION_1_NAME), text).unwrap();
        assert_eq!(subject().load(folder.path()), Some(1));
    }
}

#[test]
fn no_changed_byte_or_cut_is_read_as_a_choice() {
    let subject = subject();
    for at in 0..VERSION_1.trim_end().len() {
        let mut changed = VERSION_1.as_bytes().to_vec();
        changed[at] ^= 1;
        for bytes in [&changed, &VERSION_1.as_bytes()[..at]] {
            assert_eq!(subject.parse(&String::from_utf8_lossy(bytes)), None, "byte {at}");
        }
    }
}

#[test]
fn another_subjects_file_is_not_read() {
    assert_eq!(Subject { problem: &[4096], ..subject() }.parse(VERSION_1), None);
    assert_eq!(Subject { device: "NVIDIA H100".into(), ..subject() }.parse(VERSION_1), None);
}

#[test]
fn a_damaged_file_is_moved_aside() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(VERSION_1_NAME), "a damaged file").unwrap();
    subject().save(folder.path(), 1, "wide").unwrap();
    assert_eq!(contents(folder.path()), ["a damaged file", VERSION_1]);
}

#[test]
fn a_newer_file_is_neither_read_nor_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let newer = VERSION_1.replace("tuning 1", "tuning 2");
    fs::write(folder.path().join(VERSION_1_NAME), &newer).unwrap();
    assert_eq!(subject().load(folder.path()), None);
    assert!(subject().save(folder.path(), 0, "narrow").unwrap_err().contains("has format 2"));
    assert_eq!(contents(folder.path()), [newer]);
}

#[test]
fn any_name_and_label_stay_inside_the_folder_and_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let name = "../é\r\nchoice 0 ".repeat(100);
    let subject = Subject { tuner: &name, ..subject() };
    subject.save(folder.path(), 3, "two\nlines").unwrap();
    assert_eq!((subject.load(folder.path()), contents(folder.path()).len()), (Some(3), 1));
}

#[test]
fn readers_see_a_whole_choice_while_writers_race() {
    let folder = tempfile::tempdir().unwrap();
    let subject = subject();
    let folder = folder.path();
    let subject = &subject;
    thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                for _ in 0..10 {
                    subject.save(folder, writer, "a label").unwrap();
                    assert!(subject.load(folder).is_some_and(|position| position < 4));
                }
            });
        }
    });
    assert_eq!(contents(folder).len(), 1);
}
