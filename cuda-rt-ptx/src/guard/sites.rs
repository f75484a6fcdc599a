//! The places at which a guarded kernel can fail, and the words for a failure there.
//!
//! A kernel reports only numbers. The table that explains them is kept in comments at the start of
//! its PTX, so that it goes wherever the image goes. Each line has fields between tabs.

use std::fmt::Write;

use super::Refusal;
use crate::quote::{quote, unescape};

/// A [`Fault::code`] has its site above this many bits of its region.
pub(super) const REGION_BITS: u32 = 12;
pub(super) const NO_REGION: u32 = (1 << REGION_BITS) - 1;

/// A file and a line.
pub(super) type Place = Option<(String, u32)>;

/// What a guarded kernel reports.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// Where it failed, and near which argument or variable.
    pub code: u32,
    /// The distance of `address` from the start of that.
    pub offset: i64,
    /// The size of that.
    pub length: u64,
    /// The first byte that was tested.
    pub address: u64,
}

/// What is needed to describe the faults of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sites {
    pub(super) regions: Vec<Owner>,
    pub(super) sites: Vec<Site>,
}

/// An argument or a variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub(super) name: Name,
    pub(super) element_bytes: u32,
    pub(super) is_mutable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Parameter(usize),
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Site {
    /// Accesses that were tested together, in the order in which they happen.
    Accesses(Vec<Member>),
    /// The offset is an index of `cuda_rt::slice`, and the length is in elements.
    Index(Place),
    Other(String, Place),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Member {
    pub(super) distance: i64,
    /// Zero if that depends on other operands.
    pub(super) bytes: u32,
    pub(super) alignment: u32,
    pub(super) writes: bool,
    pub(super) place: Place,
}

fn heading(symbol: &str) -> String {
    format!("// cuda-rt guards {symbol}\n")
}

fn place_fields(place: &Place) -> String {
    place.as_ref().map_or("\"\"\t0".into(), |(file, line)| format!("{}\t{line}", quote(file)))
}

fn unquoted(field: &str) -> Option<String> {
    Some(unescape(field.strip_prefix('"')?.strip_suffix('"')?))
}

fn place_of(file: &str, line: &str) -> Option<Place> {
    Some(Some((unquoted(file)?, line.parse().ok()?)).filter(|(_, line)| *line > 0))
}

/// The comments for a kernel that was guarded, or refused.
pub(super) fn table(symbol: &str, outcome: Result<&Sites, &Refusal>) -> String {
    let mut table = heading(symbol);
    let mut line = |fields: std::fmt::Arguments<'_>| _ = writeln!(table, "//\t{fields}");
    match outcome {
        Err(Refusal { place, text }) => {
            line(format_args!("refused\t{}\t{}", quote(text), place_fields(place)));
        }
        Ok(Sites { regions, sites }) => {
            for Owner { name, element_bytes, is_mutable } in regions {
                let name = match name {
                    Name::Parameter(position) => position.to_string(),
                    Name::Other(text) => quote(text),
                };
                line(format_args!("region\t{name}\t{element_bytes}\t{is_mutable}"));
            }
            for site in sites {
                match site {
                    Site::Index(place) => line(format_args!("index\t{}", place_fields(place))),
                    Site::Other(text, place) => {
                        line(format_args!("other\t{}\t{}", quote(text), place_fields(place)));
                    }
                    Site::Accesses(members) => {
                        line(format_args!("group"));
                        for Member { distance, bytes, alignment, writes, place } in members {
                            let place = place_fields(place);
                            line(format_args!(
                                "access\t{distance}\t{bytes}\t{alignment}\t{writes}\t{place}"
                            ));
                        }
                    }
                }
            }
        }
    }
    table
}

impl Sites {
    /// Finds the table of a kernel in what [`guard`](super::guard) made, or else why it is not there.
    pub fn read(ptx: &str, guarded_symbol: &str) -> Result<Self, Refusal> {
        let lost = || Refusal { place: None, text: "its code has no guarded version".into() };
        let (_, table) = ptx.split_once(&heading(guarded_symbol)).ok_or_else(lost)?;
        let mut sites = Self::default();
        for line in table.lines().map_while(|line| line.strip_prefix("//\t")) {
            match line.split('\t').collect::<Vec<_>>()[..] {
                ["refused", text, file, line] => {
                    let (text, place) =
                        unquoted(text).zip(place_of(file, line)).ok_or_else(lost)?;
                    return Err(Refusal { place, text });
                }
                ref fields => sites.add(fields).ok_or_else(lost)?,
            }
        }
        Ok(sites)
    }

    fn add(&mut self, fields: &[&str]) -> Option<()> {
        match *fields {
            ["region", name, element_bytes, is_mutable] => self.regions.push(Owner {
                name: unquoted(name).map(Name::Other).or(name.parse().ok().map(Name::Parameter))?,
                element_bytes: element_bytes.parse().ok()?,
                is_mutable: is_mutable.parse().ok()?,
            }),
            ["index", file, line] => self.sites.push(Site::Index(place_of(file, line)?)),
            ["other", text, file, line] => {
                self.sites.push(Site::Other(unquoted(text)?, place_of(file, line)?));
            }
            ["group"] => self.sites.push(Site::Accesses(Vec::new())),
            ["access", distance, bytes, alignment, writes, file, line] => {
                let Site::Accesses(members) = self.sites.last_mut()? else { return None };
                members.push(Member {
                    distance: distance.parse().ok()?,
                    bytes: bytes.parse().ok()?,
                    alignment: alignment.parse().ok()?,
                    writes: writes.parse().ok()?,
                    place: place_of(file, line)?,
                });
            }
            _ => return None,
        }
        Some(())
    }

    /// What went wrong, and at which line.
    pub fn describe(&self, fault: &Fault, parameter_names: &[String]) -> String {
        let owner = self.regions.get((fault.code & NO_REGION) as usize);
        let name = owner.map(|owner| match &owner.name {
            Name::Parameter(position) => parameter_names
                .get(*position)
                .map_or("the parameters".into(), |it| format!("`{it}`")),
            Name::Other(text) => text.clone(),
        });
        let (text, place) = match self.sites.get((fault.code >> REGION_BITS) as usize) {
            Some(Site::Other(text, place)) => (text.clone(), place),
            Some(Site::Index(place)) => {
                let slice = name.as_ref().map_or("a slice".into(), |it| format!("a slice of {it}"));
                let tensor = name.as_deref().unwrap_or("a tensor");
                (describe_index(fault.offset, fault.length, &slice, tensor), place)
            }
            Some(Site::Accesses(members)) if !members.is_empty() => {
                let owner = owner.zip(name.as_deref());
                let explained =
                    members.iter().find_map(|it| Some((it.problem(fault, owner)?, &it.place)));
                explained.unwrap_or_else(|| {
                    let last = &members[members.len() - 1];
                    (last.unexplained(fault, name.as_deref().unwrap_or_default()), &last.place)
                })
            }
            _ => ("a check failed".into(), &None),
        };
        match place {
            Some((file, line)) => format!("{text}, at {file}:{line}"),
            None => text,
        }
    }
}

/// The words for a bad index that `slice.cuh` or `tensor.cuh` reports, with the name for either.
///
/// A tensor puts what was indexed in the top byte of the length.
pub fn describe_index(index: i64, length: u64, slice: &str, tensor: &str) -> String {
    const LENGTH_BITS: u32 = 56;
    let tag = (length >> LENGTH_BITS) as u8;
    let length = length & ((1 << LENGTH_BITS) - 1);
    let indexed = match tag {
        0 => slice.to_owned(),
        u8::MAX => format!("the shape of {tensor}"),
        _ => format!("axis {} of {tensor}", tag - 1),
    };
    format!("index {index} is out of bounds for {indexed}, whose length is {length}")
}

impl Member {
    fn action(&self) -> String {
        let verb = if self.writes { "write" } else { "read" };
        match self.bytes {
            0 => verb.into(),
            1 => format!("{verb} of 1 byte"),
            bytes => format!("{verb} of {bytes} bytes"),
        }
    }

    /// What is wrong with this access, if anything.
    fn problem(&self, fault: &Fault, owner: Option<(&Owner, &str)>) -> Option<String> {
        /// An address that is further from everything is not taken to be meant for any of it.
        const FAR: u64 = 1 << 40;
        let action = self.action();
        let address = fault.address.wrapping_add_signed(self.distance);
        let offset = fault.offset.wrapping_add(self.distance);
        let length = fault.length;
        let Some((owner, name)) = owner.filter(|_| offset.unsigned_abs() < FAR || length == 0)
        else {
            let nearest = owner
                .map_or(String::new(), |(_, name)| format!(": at offset {offset} from {name}"));
            return Some(format!(
                "{action} at address {address:#x} is outside all arguments and variables{nearest}"
            ));
        };
        let end = i128::from(offset) + i128::from(self.bytes.max(1));
        if offset < 0 || end > length.into() {
            let size = owner.element_bytes;
            let element = match size {
                0 | 1 => String::new(),
                _ => format!(
                    " (element {} of {})",
                    offset.div_euclid(size.into()),
                    length / u64::from(size)
                ),
            };
            Some(format!(
                "{action} at offset {offset} is out of bounds for {name}, whose length is {length} bytes{element}"
            ))
        } else if self.writes && !owner.is_mutable {
            Some(format!("{action} at offset {offset} of {name}, which is read-only"))
        } else if !address.is_multiple_of(self.alignment.into()) {
            Some(format!(
                "{action} at offset {offset} of {name} is not aligned to {} bytes",
                self.alignment
            ))
        } else {
            None
        }
    }

    fn unexplained(&self, fault: &Fault, name: &str) -> String {
        let cause = match self.bytes {
            0 => "goes out of bounds, or has a bad size or stride",
            _ => "has an index that wraps around",
        };
        let offset = fault.offset.wrapping_add(self.distance);
        format!(
            "{} at offset {offset} of {name}, whose length is {} bytes, {cause}",
            self.action(),
            fault.length
        )
    }
}
