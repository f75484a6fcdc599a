//! Writes what a thread does once it has failed: it finds out what to report, reports, and ends.

use std::fmt::Write;

use super::formulas::Class;
use super::{Printer, REPORT_MARK, SCRATCH, emit};
use crate::Origin;
use crate::guard::algebra::{Atom, Linear, Test, Width};
use crate::guard::code::{BlockId, RegisterId, Target};
use crate::guard::groups::Group;
use crate::guard::regions::RegionId;
use crate::guard::sites::{Member, NO_REGION, Name, Owner, REGION_BITS, Site, Sites};

/// Code that finds the nearest of some regions to an address of this kind.
pub(super) type Locator = (Target, Width, Vec<RegionId>);

impl Printer<'_> {
    /// Has `write` write a block that lies out of the way, and gives its label.
    pub(super) fn cold(&mut self, write: impl FnOnce(&mut Self)) -> String {
        let label = self.new_label();
        let outer = std::mem::replace(&mut self.text, format!("{label}:\n"));
        let computed = std::mem::take(&mut self.computed);
        write(self);
        self.computed = computed;
        self.cold += &std::mem::replace(&mut self.text, outer);
        label
    }

    fn code(&mut self, site: Site, region: u32) -> u32 {
        let next = self.sites.len() as u32;
        *self.sites.entry(site).or_insert(next) << REGION_BITS | region
    }

    pub(super) fn fail(&mut self, text: &str, origin: Origin) {
        let code = self.code(Site::Other(text.into(), self.module.place(origin)), NO_REGION);
        self.report(code, ["0"; 2]);
    }

    pub(super) fn report_bad_index(&mut self, block: BlockId, [_, index, length]: [RegisterId; 3]) {
        let kernel = self.kernel;
        let site = kernel.values.all[kernel.values.blocks[block].end[0]].number.as_ref();
        let region = match site.and_then(Linear::only_atom).map(|atom| &self.algebra[atom]) {
            Some(&Atom::Parameter(position, ..)) => {
                kernel.regions.all.iter().position(|it| it.name == Name::Parameter(position))
            }
            _ => None,
        };
        let place = self.module.place(kernel.code.blocks[block].origin);
        let code = self.code(Site::Index(place), region.map_or(NO_REGION, region_number));
        let [index, length] = [index, length].map(|it| self.names[it].clone());
        self.report(code, [&index, &length]);
    }

    fn report(&mut self, code: u32, [offset, length]: [&str; 2]) {
        emit!(self, "mov.u32 {SCRATCH}code, {code};");
        emit!(self, "mov.b64 {SCRATCH}address, 0;");
        emit!(self, "mov.b64 {SCRATCH}offset, {offset};");
        emit!(self, "mov.b64 {SCRATCH}bytes, {length};");
        self.go_to_report();
    }

    /// Each block has its own copy of the report. The assembler would take a common one for the
    /// point at which a warp's lanes meet, and no longer have them meet after their `if` or loop.
    fn go_to_report(&mut self) {
        let label = self.report_label.take();
        let label = label.unwrap_or_else(|| self.cold(|printer| printer.text += REPORT_MARK));
        emit!(self, "bra {label};");
        self.report_label = Some(label);
    }

    /// Reports the first of these groups that fails its test. One does.
    pub(super) fn find_bad_group(&mut self, groups: &[(Group, Test)]) {
        for (position, (group, test)) in groups.iter().enumerate() {
            let site = self.site_of(group);
            let code = self.code(site, 0);
            let address = self.number(&group.low);
            emit!(self, "mov.u32 {SCRATCH}code, {code};");
            emit!(self, "cvt.u64.u{} {SCRATCH}address, {address};", group.low.width.bits());
            let locator =
                self.locator((group.target, group.low.width, group.candidates.regions.clone()));
            if position + 1 == groups.len() {
                emit!(self, "bra {locator};");
            } else {
                let passed = self.predicate(test);
                emit!(self, "@!{passed} bra {locator};");
            }
        }
    }

    fn site_of(&self, group: &Group) -> Site {
        let members = group.members.iter().map(|&(access, distance)| {
            let reach = self.kernel.reach(access);
            let more = reach.extent.as_constant().and_then(|it| u32::try_from(it).ok());
            let bytes = more
                .filter(|_| reach.conditions == Test::TRUE)
                .and_then(|it| it.checked_add(reach.bytes));
            let origin = self.kernel.code.blocks[access.block].steps[access.step].origin;
            Member {
                distance,
                bytes: bytes.unwrap_or(0),
                alignment: reach.alignment,
                writes: reach.writes,
                place: self.module.place(origin),
            }
        });
        Site::Accesses(members.collect())
    }

    fn locator(&mut self, locator: Locator) -> String {
        if let Some(known) = self.locators.get(&locator) {
            return known.clone();
        }
        // Many places lead there, so it cannot use what the kernel has computed.
        let point = std::mem::take(&mut self.point);
        let label = self.cold(|printer| printer.locate(&locator));
        self.point = point;
        self.locators.insert(locator, label.clone());
        label
    }

    fn locate(&mut self, (target, width, regions): &Locator) {
        let [best, distance, offset, before] = [0; 4].map(|_| self.new_register(Class::Wide));
        let chosen = self.new_register(Class::Narrow);
        let is_nearer = self.new_register(Class::Predicate);
        emit!(self, "mov.u32 {chosen}, {NO_REGION};");
        emit!(self, "mov.b64 {SCRATCH}offset, 0;");
        emit!(self, "mov.b64 {SCRATCH}bytes, 0;");
        for (position, &id) in regions.iter().enumerate() {
            let region = &self.kernel.regions.all[id];
            let start = -region.offset(self.algebra, *target, &Linear::constant(*width, 0));
            let start = self.algebra.widened(&start);
            let [start, bytes] = [start, region.bytes()].map(|it| self.number(&it));
            emit!(self, "sub.s64 {offset}, {SCRATCH}address, {start};");
            if *width == Width::Narrow {
                emit!(self, "cvt.s64.s32 {offset}, {offset};");
            }
            let mut guard = String::new();
            if regions.len() > 1 {
                emit!(self, "sub.s64 {distance}, {offset}, {bytes};");
                emit!(self, "not.b64 {before}, {offset};");
                emit!(self, "max.s64 {distance}, {distance}, {before};");
                if position > 0 {
                    emit!(self, "setp.lt.s64 {is_nearer}, {distance}, {best};");
                    _ = write!(guard, "@{is_nearer} ");
                }
                emit!(self, "{guard}mov.b64 {best}, {distance};");
            }
            emit!(self, "{guard}mov.u32 {chosen}, {};", region_number(id));
            emit!(self, "{guard}mov.b64 {SCRATCH}offset, {offset};");
            emit!(self, "{guard}mov.b64 {SCRATCH}bytes, {bytes};");
        }
        emit!(self, "or.b32 {SCRATCH}code, {SCRATCH}code, {chosen};");
        self.go_to_report();
    }

    pub(super) fn take_sites(&mut self) -> Sites {
        let mut sites: Vec<_> = self.sites.drain().collect();
        sites.sort_by_key(|&(_, number)| number);
        let regions = self.kernel.regions.all.iter().take(NO_REGION as usize);
        let owners = regions.map(|it| Owner {
            name: it.name.clone(),
            element_bytes: it.unit,
            is_mutable: it.is_mutable,
        });
        Sites {
            regions: owners.collect(),
            sites: sites.into_iter().map(|(site, _)| site).collect(),
        }
    }
}

fn region_number(id: RegionId) -> u32 {
    id.min(NO_REGION as usize) as u32
}
