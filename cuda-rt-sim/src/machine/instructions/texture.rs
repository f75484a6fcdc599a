//! `tex`, `suld` and `sust`, on objects of one to three dimensions, layers and cubes.

use std::sync::Arc;

use cuda_rt_sys::driver::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS};

use super::Op;
use crate::isa::Type;
use crate::machine::address::Space;
use crate::machine::decode::{Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::{Slot, Slots};
use crate::machine::race::Strength;
use crate::machine::run::{Executor, Step, Target, Usage, lanes};
use crate::machine::sampling::{self, Channel, Tap};
use crate::memory::{CUBE_FACES, Edge, Sampler, Texture};
use cuda_rt_ptx::Operand;

/// A `tex`. Its inputs are the object, three coordinates and a layer.
#[derive(Clone, Copy, Debug)]
pub(in crate::machine) struct Fetch {
    geometry: Geometry,
    whole_coordinates: bool,
}

/// A `suld` or `sust`. Its inputs are those of a [`Fetch`], and what it stores.
#[derive(Clone, Copy, Debug)]
pub(in crate::machine) struct SurfaceAccess {
    usage: Usage,
    count: usize,
    element_bytes: usize,
    outside: Outside,
}

/// What an access outside a surface does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outside {
    Trap,
    Clamp,
    Zero,
}

#[derive(Clone, Copy, Debug)]
struct Geometry {
    dimensions: u8,
    is_layered: bool,
    is_cube: bool,
}

impl Geometry {
    fn take(modifiers: &mut Modifiers<'_>) -> Decoded<Self> {
        let names = ["1d", "2d", "3d", "a1d", "a2d", "cube", "acube"];
        let name = modifiers.take_with(|name| names.into_iter().find(|&known| known == name));
        let name = name.ok_or(Refusal::UnknownForm)?;
        let dimensions = match name.trim_start_matches('a') {
            "1d" => 1,
            "2d" => 2,
            _ => 3,
        };
        Ok(Self { dimensions, is_layered: name.starts_with('a'), is_cube: name.ends_with("cube") })
    }
}

impl Decoder<'_> {
    /// `[object, {layer, coordinates}]`, with the layer last, and zeros for what it lacks.
    fn place(&mut self, operand: &Operand<'_>, geometry: Geometry, ty: Type) -> Decoded<Vec<Slot>> {
        let Operand::Address(parts) = operand else { return Err(Refusal::UnknownForm) };
        let [object, vector] = &parts[..] else { return Err(Refusal::UnknownForm) };
        let dimensions = usize::from(geometry.dimensions);
        let layers = usize::from(geometry.is_layered);
        let (layer, coordinates) =
            Self::elements(vector, (layers + dimensions).next_power_of_two())?.split_at(layers);
        let zero = self.constant(0);
        let mut inputs = vec![self.input(object, Type::U64)?, zero, zero, zero, zero];
        for (input, coordinate) in inputs[1..].iter_mut().zip(&coordinates[..dimensions]) {
            *input = self.input(coordinate, ty)?;
        }
        if let [layer] = layer {
            inputs[4] = self.input(layer, Type::U32)?;
        }
        self.program.global_sizes |= 1;
        Ok(inputs)
    }

    pub(super) fn tex(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        // Without mipmaps, a level of detail makes no difference.
        let level = usize::from(modifiers.take("level"));
        modifiers.ignore(&["base", "v4"]);
        let geometry = Geometry::take(&mut modifiers)?;
        let result = modifiers.take_type()?;
        let coordinate = modifiers.take_type()?;
        modifiers.finish()?;
        if result.bits() != 32 || operands.len() != 2 + level {
            return Err(Refusal::UnknownForm);
        }
        let outputs = self.outputs(&operands[0], 4)?;
        let inputs = self.place(&operands[1], geometry, coordinate)?;
        let fetch = Fetch { geometry, whole_coordinates: coordinate != Type::F32 };
        self.emit(Op::Fetch(fetch), &outputs, &inputs)
    }

    pub(super) fn surface(
        &mut self,
        stores: bool,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let ([first, second], true) = (operands, modifiers.take("b")) else {
            return Err(Refusal::UnknownForm);
        };
        modifiers.ignore_cache_hints();
        let geometry = Geometry::take(&mut modifiers)?;
        let count = modifiers.take_from(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        let modes = [("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Zero)];
        let outside = modifiers.take_from(&modes).ok_or(Refusal::UnknownForm)?;
        let ty = modifiers.take_type()?;
        modifiers.finish()?;
        let element_bytes = ty.bits() as usize / 8;
        if !(1..=16).contains(&(element_bytes * count)) {
            return Err(Refusal::UnknownForm);
        }
        let (usage, place) = if stores { (Usage::Write, first) } else { (Usage::Read, second) };
        let mut inputs = self.place(place, geometry, Type::S32)?;
        // To a surface, layers are a third dimension.
        if geometry.is_layered {
            inputs.swap(3, 4);
        }
        let mut outputs = Vec::new();
        if stores {
            inputs.extend(self.inputs(second, count, ty)?);
        } else {
            outputs = self.outputs(first, count)?;
        }
        let access = SurfaceAccess { usage, count, element_bytes, outside };
        self.emit(Op::Surface(access), &outputs, &inputs)
    }
}

impl Executor<'_> {
    /// The object that a lane names, and the bits of its coordinates.
    fn place(
        &self,
        lane: usize,
        slots: Slots<'_>,
        sampled: bool,
    ) -> Step<(Arc<Texture>, [u32; 3])> {
        let handle = self.read(slots.inputs[0])[lane];
        let found = self.run.memory.textures.get(handle);
        let Some(texture) = found.filter(|texture| texture.sampler.is_some() == sampled) else {
            let kind = if sampled { "texture" } else { "surface" };
            let problem = format!("{handle:#x} is not a live {kind} object");
            let advice = "Keep the object until the work that uses it has finished.";
            return Err(self.fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, &problem, advice));
        };
        Ok((texture, [1, 2, 3].map(|axis| self.read(slots.inputs[axis])[lane] as u32)))
    }

    fn texel_bytes(
        &mut self,
        lane: usize,
        address: u64,
        size: usize,
        usage: Usage,
    ) -> Step<Target> {
        let target = self.reach(lane, (Space::Global, address), size, usage)?;
        if usage == Usage::Read {
            self.note_read(&target, Strength::Plain)?;
            self.require_written(&target)?;
        }
        Ok(target)
    }

    pub(super) fn tex(&mut self, fetch: Fetch, slots: Slots<'_>) -> Step {
        for lane in lanes(self.active) {
            let (texture, at) = self.place(lane, slots, true)?;
            let Some(mut sampler) = texture.sampler else { continue };
            let Geometry { dimensions, is_layered, is_cube } = fetch.geometry;
            let mut dimensions = usize::from(dimensions);
            let mut point = at.map(f32::from_bits);
            let layer = self.read(slots.inputs[4])[lane] as usize;
            let planes = texture.size[2];
            let plane = if is_cube {
                let face;
                (face, point) = sampling::on_cube(point);
                dimensions = 2;
                sampler.normalized_coordinates = true;
                sampler.edges = [Edge::Clamp; 3];
                Some(layer.min((planes / CUBE_FACES).max(1) - 1) * CUBE_FACES + face)
            } else {
                is_layered.then_some(layer)
            };
            let plane = plane.map(|plane| texture.layer(plane.min(planes - 1)));
            let texture = plane.as_ref().unwrap_or(&texture);
            let taps = if fetch.whole_coordinates {
                vec![(sampling::texel(texture, &sampler, at.map(|at| (at as i32).into())), 1)]
            } else {
                sampling::taps(texture, &sampler, point, dimensions)
            };
            let sample = self.sample(lane, texture, &sampler, &taps)?;
            for (&output, value) in slots.outputs.iter().zip(sample) {
                self.register(output)[lane] = value.into();
            }
        }
        Ok(())
    }

    /// Blends `taps`. The channels that the format lacks are zero.
    fn sample(
        &mut self,
        lane: usize,
        texture: &Texture,
        sampler: &Sampler,
        taps: &[Tap],
    ) -> Step<[u32; 4]> {
        let format = texture.format;
        let channel = Channel::new(texture.format, sampler);
        let mut values = [[(0, 0); 8]; 4];
        for (tap, &(texel, weight)) in taps.iter().enumerate() {
            let address = texel.map(|[x, y, z]| texture.row(y, z) + (x * format.bytes()) as u64);
            let target = address.map(|at| self.texel_bytes(lane, at, format.bytes(), Usage::Read));
            let target = target.transpose()?;
            for (index, values) in values.iter_mut().enumerate().take(format.channels) {
                let value = match target {
                    Some(target) => channel.decode(target.get(index, format.channel_bytes) as u32),
                    None => channel.border(sampler.border[index]),
                };
                values[tap] = (value, weight);
            }
        }
        Ok(values.map(|values| channel.blend(&values[..taps.len()])))
    }

    pub(super) fn surface(&mut self, access: SurfaceAccess, slots: Slots<'_>) -> Step {
        let SurfaceAccess { usage, count, element_bytes, .. } = access;
        for lane in lanes(self.active) {
            let address = self.surface_address(lane, access, slots)?;
            let target = address.map(|at| self.texel_bytes(lane, at, count * element_bytes, usage));
            let target = target.transpose()?;
            for (index, &output) in slots.outputs.iter().enumerate() {
                self.register(output)[lane] = target.map_or(0, |t| t.get(index, element_bytes));
            }
            if let Some(target) = target.filter(|_| usage == Usage::Write) {
                let mut unchanged = true;
                for (index, &input) in slots.inputs[5..].iter().enumerate() {
                    let old = target.get(index, element_bytes);
                    target.set(index, element_bytes, self.read(input)[lane]);
                    unchanged &= target.get(index, element_bytes) == old;
                }
                self.note_write(&target, Strength::Plain, unchanged)?;
            }
        }
        Ok(())
    }

    /// Where a lane's access goes, unless it is dropped. Its `x` counts bytes.
    fn surface_address(
        &self,
        lane: usize,
        access: SurfaceAccess,
        slots: Slots<'_>,
    ) -> Step<Option<u64>> {
        let (surface, at) = self.place(lane, slots, false)?;
        let [x, y, z] = at.map(|at| at as i32);
        let [width, height, depth] = surface.size;
        let size = access.count * access.element_bytes;
        let row_bytes = width * surface.format.bytes();
        let describe = |problem| {
            let place =
                format!("({x}, {y}, {z}) of a surface of {row_bytes} bytes by {height} by {depth}");
            format!("{problem}: access of {size} bytes at {place}")
        };
        let advice = "A surface's x coordinate counts bytes, not elements.";
        if x % size as i32 != 0 {
            let problem = describe("misaligned address");
            return Err(self.fault(lane, CUDA_ERROR_MISALIGNED_ADDRESS, &problem, advice));
        }
        let wanted = [x / size as i32, y, z];
        let limits = [row_bytes / size, height, depth];
        let nearest = [0, 1, 2].map(|axis| wanted[axis].min(limits[axis] as i32 - 1).max(0));
        match (nearest == wanted && limits[0] > 0, access.outside) {
            (true, _) | (_, Outside::Clamp) => {
                let [x, y, z] = nearest.map(|at| at as usize);
                Ok(Some(surface.row(y, z) + (x * size) as u64))
            }
            (_, Outside::Zero) => Ok(None),
            (_, Outside::Trap) => Err(self.fault(
                lane,
                CUDA_ERROR_ILLEGAL_ADDRESS,
                &describe("out of bounds"),
                advice,
            )),
        }
    }
}
