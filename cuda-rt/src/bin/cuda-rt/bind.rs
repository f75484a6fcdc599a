//! Prints the `#[kernels]` module for some `.cu` files.

use std::io::{self, Write};
use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Command};
use cuda_rt_compile::bind::{ByHand, bind, module_name};
use cuda_rt_compile::description::{Define, EmbeddedHeader, Text, Unit};
use cuda_rt_compile::source::{Reader, is_identifier};

use crate::Result;

/// Beyond this, the attribute has each option on a line of its own.
const WIDTH: usize = 100;

pub(crate) fn command() -> Command {
    let list =
        |name: &'static str, value| Arg::new(name).value_name(value).action(ArgAction::Append);
    Command::new("bind")
        .about("Prints Rust bindings for the kernels of a .cu file; run it beside your Cargo.toml")
        .arg(list("files", "FILE").required(true).help("The file, and any that are linked to it"))
        .arg(
            list("include", "FOLDER")
                .short('I')
                .long("include")
                .help("A folder to look for headers in"),
        )
        .arg(list("define", "NAME[=VALUE]").short('D').long("define").help("A preprocessor macro"))
        .arg(
            list("option", "OPTION")
                .long("option")
                .allow_hyphen_values(true)
                .help("An option for NVRTC"),
        )
        .arg(
            Arg::new("checked")
                .long("checked")
                .action(ArgAction::SetTrue)
                .help("Makes the launchers safe, with slices in place of pointers"),
        )
}

pub(crate) fn run(arguments: &ArgMatches, out: &mut impl Write) -> Result {
    let list = |name| {
        arguments
            .get_many::<String>(name)
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect::<Vec<_>>()
    };
    let files = list("files");
    let include_dirs = list("include");
    let options = list("option");
    if let Some(folder) = include_dirs.iter().find(|folder| !Path::new(folder).is_dir()) {
        return Err(format!("there is no folder `{folder}`").into());
    }
    let mut defines = Vec::new();
    for define in list("define") {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        if !is_identifier(name) {
            return Err(format!("`{name}` is not the name of a macro").into());
        }
        defines.push(Define { name, value, number: None });
    }

    let reader = Reader::default().include_dirs(&include_dirs);
    let mut batch = reader.batch();
    let sources =
        files.iter().map(|file| batch.file(file)).collect::<std::result::Result<Vec<_>, _>>()?;
    // The macro refuses these, so what is printed would not build.
    if let Some(missing) = sources.iter().flat_map(|source| &source.missing).next() {
        return Err(missing.clone().into());
    }
    let texts: Vec<_> =
        sources.iter().map(|it| Text { text: &*it.text, file: &*it.name, line: it.line }).collect();
    let headers = sources.iter().flat_map(|source| &source.headers);
    let name = module_name(&Path::new(files[0]).file_stem().unwrap_or_default().to_string_lossy());
    let unit = Unit {
        name: &name,
        sources: &texts[..1],
        linked: &texts[1..],
        include_dirs: &include_dirs,
        headers: &headers
            .map(|it| EmbeddedHeader { name: &*it.name, text: &*it.text })
            .collect::<Vec<_>>(),
        defines: &defines,
        options: &options,
        kernels: &[],
        variables: &[],
    };
    let checked = arguments.get_flag("checked");
    let bindings = bind(&unit, &ByHand::default(), checked)?;
    for warning in &bindings.warnings {
        writeln!(io::stderr(), "{warning}")?;
    }
    for left_out in &bindings.left_out {
        writeln!(io::stderr(), "warning: {}", left_out.reason)?;
    }
    if let Some(lack) = bindings.lack() {
        return Err(lack.into());
    }
    let attribute = attribute(&files, &unit, checked);
    Ok(write!(out, "{attribute}\npub mod {name} {{\n{}}}\n", bindings.tidy())?)
}

fn attribute(files: &[&str], unit: &Unit<'_>, checked: bool) -> String {
    let quoted =
        |all: &[&str]| all.iter().map(|it| format!("{it:?}")).collect::<Vec<_>>().join(", ");
    let defines: Vec<_> =
        unit.defines.iter().map(|it| format!("{} = {:?}", it.name, it.value)).collect();
    let mut options = vec![match files {
        [file] => format!("file = {file:?}"),
        _ => format!("file = [{}]", quoted(files)),
    }];
    let lists = [
        ("include_dirs", quoted(unit.include_dirs)),
        ("defines", defines.join(", ")),
        ("options", quoted(unit.options)),
    ];
    options.extend(
        lists
            .iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(name, list)| format!("{name}({list})")),
    );
    options.extend(checked.then(|| "checked".to_owned()));
    let line = format!("#[cuda_rt::kernels({})]", options.join(", "));
    if line.len() <= WIDTH {
        line
    } else {
        format!("#[cuda_rt::kernels(\n    {}\n)]", options.join(",\n    "))
    }
}
