//! A table of ordinary bugs and of sound idioms, and the simulator's verdict on each.
//!
//! A case is a kernel whose first line ends in what is expected of it:
//!
//! | Comment | Verdict |
//! |---|---|
//! | none | No mode reports it. |
//! | `default: words` | It is reported with these words, and strict mode reports it too. |
//! | `strict: words`, `nan: words` | It is reported with these words in that mode, and not by default. |
//! | `missed` | It is a bug that no mode finds. |
//! | `gone` | It is a bug of which the compiler leaves no trace. |

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{on, ptx_of, settings};

type Params = (DevicePtr<i32>, DeviceConstPtr<i32>, DevicePtr<i32>, DevicePtr<i32>);

const BUGS: [&str; 3] =
    [include_str!("addresses.cu"), include_str!("ordering.cu"), include_str!("values.cu")];
const SOUND: &str = include_str!("sound.cu");

struct Case<'a> {
    name: &'a str,
    config: LaunchConfig,
    has_result: bool,
    mode: &'a str,
    words: &'a str,
}

fn cases(source: &str) -> impl Iterator<Item = Case<'_>> {
    source.split("\nCASE(").skip(1).map(|text| {
        let fields: Vec<_> = text.split([',', ')']).take(3).map(str::trim).collect();
        let [blocks, threads] = [1, 2].map(|index| fields[index].parse::<u32>().unwrap());
        let comment = text.lines().next().unwrap().split_once("  // ").map_or("", |it| it.1);
        let (mode, words) = comment.split_once(": ").unwrap_or((comment, ""));
        let config = LaunchConfig::new(blocks, threads).shared_bytes(256);
        Case { name: fields[0], config, has_result: text.contains("result"), mode, words }
    })
}

/// The report on a case, if it draws one.
fn verdict(ptx: &str, case: &Case<'_>, mode: &str, seed: u64) -> Result<Option<String>> {
    let settings = settings().strict(mode == "strict").stop_at_nan(mode == "nan").seed(seed);
    let stream = on(&settings.instruction_budget(2_000_000).build().unwrap())?;
    let kernel = stream.context().load_ptx(ptx)?.kernel::<Params>(case.name)?;
    let input = stream.upload(&Vec::from_iter(0..256))?;
    let mut out = stream.zeros(256)?;
    let mut fresh = stream.alloc(128)?;
    let mut result = stream.alloc(128)?;
    let arguments = (&mut out.slice_mut(..128), &input, &mut fresh, &mut result);
    // SAFETY: whatever the kernel does wrong, the simulator stops it.
    unsafe { kernel.launch(&stream, case.config, arguments)? };
    let outcome = stream.download(if case.has_result { &result } else { &out });
    Ok(outcome.err().map(|error| error.to_string()))
}

fn judge(source: &str) -> Result<()> {
    let whole = format!("{}\n#line 1 \"cases.cu\"\n{source}", include_str!("case.cuh"));
    let ptx = ptx_of::<Params>(&whole, cases(source).next().unwrap().name, "sm_80")?;
    let mut wrong = Vec::new();
    for case in cases(source) {
        let words = Some(case.words);
        let expected: &[_] = match case.mode {
            "default" => &[("default", 0, words), ("strict", 0, Some(""))],
            "strict" | "nan" => &[("default", 0, None), (case.mode, 0, words)],
            "missed" | "gone" => &[("strict", 0, None)],
            "" => {
                &[("default", 0, None), ("strict", 0, None), ("strict", 1, None), ("nan", 0, None)]
            }
            other => panic!("`{}` has the verdict `{other}`", case.name),
        };
        for &(mode, seed, words) in expected {
            match (verdict(&ptx, &case, mode, seed)?, words) {
                (None, None) => {}
                (Some(report), Some(words)) if report.contains(words) => {}
                (report, _) => wrong.push(format!("{} ({mode}): {report:?}", case.name)),
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

#[test]
fn bugs_of_addresses() -> Result<()> {
    judge(BUGS[0])
}

#[test]
fn bugs_of_ordering() -> Result<()> {
    judge(BUGS[1])
}

#[test]
fn bugs_of_values() -> Result<()> {
    judge(BUGS[2])
}

#[test]
fn sound_idioms_draw_no_report() -> Result<()> {
    judge(SOUND)
}

#[test]
fn the_manual_has_the_tables_figures() {
    let count = |mode| BUGS.into_iter().flat_map(cases).filter(|case| case.mode == mode).count();
    assert_eq!(count(""), 0, "a bug has no verdict");
    let manual = include_str!("../../../../docs/testing.md");
    for (row, cases) in [
        ("Bugs reported by default", count("default")),
        ("Bugs reported in strict mode only", count("strict")),
        ("Bugs reported with `stop_at_nan` only", count("nan")),
        ("Bugs missed", count("missed")),
        ("Bugs that the compiler removes", count("gone")),
        ("Sound idioms, of which none is reported", cases(SOUND).count()),
    ] {
        assert!(manual.contains(&format!("| {row} | {cases} |")), "{row}: {cases}");
    }
}
